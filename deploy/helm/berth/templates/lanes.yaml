{{- range $lane, $own := .Values.lanes }}
{{- $labels := include "berth.labels" (list $ $lane) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $lane }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      {{- /* Without the label `name`, since VM agents would call a pod that has it. */}}
      labels: {{ merge (fromYaml $labels) (omit $.Values.podLabels "name") | toJson }}
      annotations: {{ merge (include "berth.checksums" $ | fromYaml) $.Values.podAnnotations | toJson }}
    spec:
      {{- include "berth.podSpec" $ | nindent 6 }}
      serviceAccountName: {{ $.Release.Name }}
      {{- include "berth.placement" (list $ $lane) | nindent 6 }}
      containers:
        - name: berth
          {{- include "berth.image" $ | nindent 10 }}
          args: [worker, --lanes={{ $lane }}, --workers={{ $own.workers | default 1 }}]
          env: {{- include "berth.env" $ | nindent 12 }}
          resources: {{ toJson ($own.resources | default $.Values.resources) }}
          {{- include "berth.containerSecurity" $ | nindent 10 }}
          volumeMounts: {{ include "berth.volumeMounts" $ }}
      volumes: {{ include "berth.volumes" $ }}
{{- end }}
