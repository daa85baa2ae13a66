{{- if .Values.networkPolicy.enabled }}
{{- $release := omit (include "berth.labels" (list . "any") | fromYaml) "app.kubernetes.io/component" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $release }}
spec:
  podSelector:
    matchLabels: {{ toJson $release }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{ toJson $release }}
      ports:
        - {protocol: TCP, port: 6379}
    {{- with .Values.networkPolicy.from }}
    - from: {{ toJson . }}
      ports:
        - {protocol: TCP, port: 10299}
    {{- end }}
{{- end }}
