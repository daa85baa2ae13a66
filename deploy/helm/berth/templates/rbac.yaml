{{- $labels := include "berth.labels" (list . "scheduler") -}}
{{- $generated := include "berth.generated" . | fromYaml -}}
{{- $name := printf "%s:%s" .Release.Namespace .Release.Name -}}
{{- $provider := .Values.settings.provider | default "none" -}}
{{- if not (hasKey $generated.rules $provider) }}
{{- fail (printf "settings.provider must be one of: %s" (keys $generated.rules | sortAlpha | join ", ")) }}
{{- end -}}
{{- $rules := get $generated.rules $provider -}}
{{- if has (toString .Values.settings.scale_up_gangs | lower) (list "true" "1" "yes" "on") }}
{{- $rules = concat $rules $generated.gangOrderRules }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{ dig "serviceAccount" "annotations" dict .Values.AsMap | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules: {{- ternary $generated.shadowRules $rules .Values.shadow | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
{{- if not .Values.shadow }}
{{- $names := include "berth.schedulerNames" . | splitList "," }}
{{- $yields := dig "yield_to_kube_scheduler" true .Values.settings }}
{{- $isGuarded := and (has "default-scheduler" $names) (ne (toString $yields) "false") }}
{{- range $namespace := ternary (list .Values.leaseNamespace "kube-system") (list .Values.leaseNamespace) $isGuarded | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- $labels | nindent 4 }}
rules:
  {{- if eq $namespace $.Values.leaseNamespace }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames:
      {{- range $names }}
      - berth-{{ . }}
      {{- end }}
  {{- end }}
  {{- if and $isGuarded (eq $namespace "kube-system") }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
    resourceNames: [kube-scheduler]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}
