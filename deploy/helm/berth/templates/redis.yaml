{{- if not .Values.redis.urlSecret }}
{{- $labels := include "berth.labels" (list . "redis") }}
{{- $name := printf "%s-redis" .Release.Name }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" "" | b64dec }}
{{- $password := .Values.redis.password | default $earlier | default (randAlphaNum 32) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
stringData:
  password: {{ quote $password }}
  url: redis://:{{ $password }}@{{ $name }}.{{ .Release.Namespace }}.svc:6379/0
  redis.conf: |
    requirepass {{ $password }}
    dir /data
    appendonly yes
    save ""
    maxmemory {{ .Values.redis.maxmemory }}
    maxmemory-policy noeviction
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
---
# The ledger is rebuilt from the API server, so no volume ties Redis to a node or a zone.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        berth/redis-values: {{ toJson .Values.redis | sha256sum | trunc 8 | quote }}
    spec:
      {{- include "berth.podSpec" . | nindent 6 }}
      automountServiceAccountToken: false
      affinity: {{ .Values.redis.affinity | default dict | toJson }}
      # Nothing is placed while Redis is away. These come first, since the first that matches a taint counts.
      tolerations:
        {{- range list "not-ready" "unreachable" }}
        - key: node.kubernetes.io/{{ . }}
          operator: Exists
          effect: NoExecute
          tolerationSeconds: {{ dig "tolerationSeconds" 2 $.Values.redis | int }}
        {{- end }}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command: [redis-server, /etc/redis/redis.conf]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: redis}
          resources: {{ toJson .Values.redis.resources }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          secret: {secretName: {{ $name }}}
        - name: data
          emptyDir: {}
{{- end }}
