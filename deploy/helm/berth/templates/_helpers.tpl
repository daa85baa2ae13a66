{{/* `helm upgrade --reuse-values` leaves out the defaults of newer values, so templates allow for their absence. */}}

{{/* What the chart takes from Berth's source: RBAC rules and the names of the settings. */}}
{{- define "berth.generated" -}}
{{ .Files.Get "generated.yaml" }}
{{- end }}

{{/* Takes the root and a component. Berth tells its own pods from Neon's scheduler by the first label. */}}
{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The KubeSchedulerConfiguration as text, whether it was given as a file or as values. */}}
{{- define "berth.schedulerConfig" -}}
{{ ternary .Values.schedulerConfig (toYaml .Values.schedulerConfig) (kindIs "string" .Values.schedulerConfig) }}
{{- end }}

{{/* The profiles' names count too. As for kube-scheduler, a lone profile needs none. */}}
{{- define "berth.schedulerNames" -}}
{{- $names := .Values.schedulerNames | default (list "berth") }}
{{- if .Values.schedulerConfig }}
{{- $config := include "berth.schedulerConfig" . | fromYaml }}
{{- if ne (toString $config.kind) "KubeSchedulerConfiguration" }}
{{- fail (printf "schedulerConfig must be a KubeSchedulerConfiguration, as with --set-file schedulerConfig=PATH. %s" ($config.Error | default "")) }}
{{- end }}
{{- range $config.profiles | default (list dict) }}
{{- $names = append $names (.schedulerName | default "default-scheduler") }}
{{- end }}
{{- end -}}
{{ $names | uniq | sortAlpha | join "," }}
{{- end }}

{{/* Berth reads these only when it starts, so a change must replace its pods. */}}
{{- define "berth.checksums" -}}
berth/redis-values: {{ toJson .Values.redis | sha256sum | trunc 8 | quote }}
{{- with .Values.schedulerConfig }}
berth/scheduler-config: {{ toJson . | sha256sum | trunc 8 | quote }}
{{- end }}
{{- end }}

{{- define "berth.volumes" -}}
{{- $own := list (dict "name" "tmp" "emptyDir" dict) }}
{{- if .Values.schedulerConfig }}
{{- $own = append $own (dict "name" "scheduler-config" "configMap" (dict "name" (printf "%s-scheduler-config" .Release.Name))) }}
{{- end -}}
{{ concat .Values.volumes $own | toJson }}
{{- end }}

{{- define "berth.volumeMounts" -}}
{{- $own := list (dict "name" "tmp" "mountPath" "/tmp") }}
{{- if .Values.schedulerConfig }}
{{- $own = append $own (dict "name" "scheduler-config" "mountPath" "/etc/berth-scheduler" "readOnly" true) }}
{{- end -}}
{{ concat .Values.volumeMounts $own | toJson }}
{{- end }}

{{- define "berth.image" -}}
{{- $repository := required "set image.repository: no image is published, so build the Dockerfile and push it" .Values.image.repository -}}
{{- $version := printf ":%s" (.Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"") }}
{{- with .Values.image.digest }}{{ $version = printf "@%s" . }}{{ end -}}
image: {{ print $repository $version | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "berth.podSpec" -}}
{{- if and (not .Values.shadow) (has .Values.scheduler (include "berth.schedulerNames" . | splitList ",")) }}
{{- fail (printf "Berth would have to place its own pods: take %s out of schedulerNames and the profiles, or set scheduler to another, as docs/switching.md shows" .Values.scheduler) }}
{{- end -}}
schedulerName: {{ .Values.scheduler | quote }}
{{- if not .Values.shadow }}{{/* A trial must not preempt anything. */}}
priorityClassName: {{ .Values.priorityClassName | quote }}
{{- end }}
nodeSelector: {{ toJson .Values.nodeSelector }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
enableServiceLinks: false # a Service named berth would set BERTH_* variables
securityContext:
  {{- with .Values.podSecurityContext }} {{ toJson . }}{{ else }}
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
  {{- end }}
{{- end }}

{{/* Where a Deployment of Berth's own image may run. Takes the root and a component. */}}
{{- define "berth.placement" -}}
{{- $values := (first .).Values }}
{{- $own := dict "labelSelector" (dict "matchLabels" (include "berth.labels" . | fromYaml)) }}
{{- $constraints := list }}
{{- range $values.topologySpreadConstraints }}
{{- $constraints = append $constraints (ternary . (merge (deepCopy .) $own) (hasKey . "labelSelector")) }}
{{- end -}}
tolerations: {{ toJson $values.tolerations }}
topologySpreadConstraints: {{ toJson $constraints }}
affinity:
  {{- with $values.affinity }} {{ toJson . }}{{ else }}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector: {{ toJson $own.labelSelector }}
  {{- end }}
{{- end }}

{{- define "berth.containerSecurity" -}}
securityContext:
  {{- with .Values.securityContext }} {{ toJson . }}{{ else }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  {{- end }}
{{- end }}

{{- define "berth.env" -}}
{{- $known := (include "berth.generated" . | fromYaml).settings }}
{{- $own := dict "shadow" .Values.shadow "lease_namespace" .Values.leaseNamespace "scheduler_names" .Values.schedulerNames }}
{{- $own = merge $own (dict "http_address" "::" "http_port" 10299 "flower_address" "::" "flower_port" 5555) }}
{{- if .Values.schedulerConfig }}{{ $_ := set $own "scheduler_config" "/etc/berth-scheduler/config.yaml" }}{{ end }}
{{- with .Values.settings.http_address }}{{ $_ := set $own "http_address" . }}{{ end }}
{{- range $name, $_ := omit .Values.settings "http_address" }}
{{- if or (hasKey $own $name) (has $name (list "redis_url" "flower_auth" "scheduler_config")) }}
{{- fail (printf "settings.%s is the chart's to set: see values.yaml" $name) }}
{{- else if not (has $name $known) }}
{{- fail (printf "settings.%s is not a setting: see docs/settings.md" $name) }}
{{- end }}
{{- end -}}
- name: BERTH_REDIS_URL
  valueFrom:
    secretKeyRef:
      name: {{ .Values.redis.urlSecret | default (printf "%s-redis" .Release.Name) | quote }}
      key: url
{{- range $name, $value := merge $own .Values.settings }}
- name: BERTH_{{ upper $name }}
  {{- if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else if kindIs "string" $value }}
  value: {{ quote $value }}
  {{- else }}
  value: {{ toJson $value | quote }}
  {{- end }}
{{- end }}
{{- range .Values.extraEnv }}
{{- if hasPrefix "BERTH_" (upper .name) }}
{{- fail (printf "extraEnv has %s: give it under settings, which the roles follow" .name) }}
{{- end }}
- {{ toJson . }}
{{- end }}
{{- end }}
