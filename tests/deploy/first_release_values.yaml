# docs/operating.md explains these.

image:
  # No image is published. Build the Dockerfile, push it, and name it here.
  repository: ""
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# The schedulerName values that Berth serves. Empty means `berth`, or in shadow mode every scheduler.
schedulerNames: []
leaseNamespace: kube-system

# Only watch, and report where Berth would differ. The ServiceAccount then gets no right to write.
shadow: false

# Any other setting of docs/settings.md, in lower case and without BERTH_, such as `workers: 4`.
settings:
  log_format: json

resources:
  requests: {cpu: 500m, memory: 1Gi}
podLabels: {}
podAnnotations: {}
volumes: []
volumeMounts: []

# These apply to every pod of the chart, Redis's included.
# `scheduler` places them, so it must not be Berth.
scheduler: default-scheduler
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []

redis:
  # A Secret whose key `url` holds the URL of your own Redis. With none, the chart runs a Redis.
  urlSecret: ""
  # The rest is for that bundled Redis. An empty password is generated once and kept across upgrades;
  # set one if you render with `helm template`, which cannot see the earlier one.
  password: ""
  image: redis:8
  maxmemory: 1gb
  resources:
    requests: {cpu: 250m, memory: 1Gi}

networkPolicy:
  enabled: true
  # Who may reach port 10299, as NetworkPolicy peers. It serves /metrics and also VM agents, who do not
  # authenticate. Probes need no entry.
  from: []

# A PodMonitor, for the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

flower:
  enabled: false
  # A Secret whose key `auth` holds user:password.
  authSecret: ""
  resources:
    requests: {cpu: 50m, memory: 256Mi}
