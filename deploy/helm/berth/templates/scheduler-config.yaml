{{- with .Values.schedulerConfig }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-scheduler-config
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "berth.labels" (list $ "scheduler") | nindent 4 }}
data:
  config.yaml: {{ include "berth.schedulerConfig" $ | toJson }}
{{- end }}
