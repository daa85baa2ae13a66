{{- if .Values.flower.enabled }}
{{- $labels := include "berth.labels" (list . "flower") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-flower
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{- include "berth.checksums" . | nindent 8 }}
    spec:
      {{- include "berth.podSpec" . | nindent 6 }}
      automountServiceAccountToken: false
      {{- include "berth.placement" (list . "flower") | nindent 6 }}
      containers:
        - name: flower
          {{- include "berth.image" . | nindent 10 }}
          args: [flower]
          env: {{- include "berth.env" . | nindent 12 }}
            - name: BERTH_FLOWER_AUTH
              valueFrom:
                secretKeyRef:
                  name: {{ required "set flower.authSecret to a Secret whose key `auth` holds user:password" .Values.flower.authSecret | quote }}
                  key: auth
          ports:
            - {name: flower, containerPort: 5555}
          readinessProbe:
            tcpSocket: {port: flower}
          resources: {{ toJson .Values.flower.resources }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          volumeMounts: {{ include "berth.volumeMounts" . }}
      volumes: {{ include "berth.volumes" . }}
{{- end }}
