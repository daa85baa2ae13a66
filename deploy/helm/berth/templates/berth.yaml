{{- $labels := include "berth.labels" (list . "scheduler") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      {{- /* VM agents call the pod that has the label `name`, and a shadow has no answer for them. */}}
      labels: {{ merge (fromYaml $labels) (omit .Values.podLabels (ternary "name" "" .Values.shadow)) | toJson }}
      annotations: {{ merge (include "berth.checksums" . | fromYaml) .Values.podAnnotations | toJson }}
    spec:
      {{- include "berth.podSpec" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}
      {{- include "berth.placement" (list . "scheduler") | nindent 6 }}
      containers:
        - name: berth
          {{- include "berth.image" . | nindent 10 }}
          args: [up, --no-flower]
          env: {{- include "berth.env" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 10299}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {{ toJson .Values.resources }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          volumeMounts: {{ include "berth.volumeMounts" . }}
      volumes: {{ include "berth.volumes" . }}
{{- if dig "podDisruptionBudget" "enabled" true .Values.AsMap }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # while Redis is away no replica is ready, which must not block a drain
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (fromYaml $labels) .Values.podMonitor.labels | toJson }}
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  podMetricsEndpoints:
    - port: http
{{- end }}
