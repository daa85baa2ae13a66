{{- /* kube-system has such a quota wherever one is needed, and a second would limit the cluster's own pods. */}}
{{- $isLimited := and (hasPrefix "system-" (.Values.priorityClassName | default "")) (ne .Release.Namespace "kube-system") }}
{{- if and $isLimited (not .Values.shadow) (dig "priorityQuota" "enabled" true .Values.AsMap) }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ .Release.Name }}-priority
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
spec:
  hard: {pods: "1000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
