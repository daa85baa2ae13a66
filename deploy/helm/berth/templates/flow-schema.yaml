{{- if and (not .Values.shadow) (dig "flowSchema" "enabled" true .Values.AsMap) }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ .Release.Namespace }}.{{ .Release.Name }}-leases
  labels: {{- include "berth.labels" (list . "scheduler") | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250 # ahead of the built-in schemas for service accounts
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [create, get, update]
          namespaces: {{ list .Values.leaseNamespace "kube-system" | uniq | toJson }}
{{- end }}
