# docs/operating.md explains these.

image:
  # No image is published. Build the Dockerfile, push it, and name it here.
  repository: ""
  tag: "" # the chart's appVersion if empty
  digest: "" # sha256:..., which is used instead of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# Each replica serves every lane. These are further workers for one lane each: ingest, decide, search or write.
# For example, `search: {replicas: 2, workers: 1, resources: {}}`, where only `replicas` is needed.
lanes: {}

# The schedulerName values that Berth serves. Empty means `berth`, or in shadow mode every scheduler.
schedulerNames: []
# A KubeSchedulerConfiguration, whose profiles are served too: --set-file schedulerConfig=PATH, or write it here.
schedulerConfig:
leaseNamespace: kube-system

# Only watch, and report where Berth would differ. The ServiceAccount then gets no right to write.
shadow: false

# An admission policy that sends the new pods of namespaces labelled berth/managed=true to Berth: see
# docs/switching.md. It needs Kubernetes 1.36, or a feature gate on 1.32 to 1.35.
routing:
  enabled: false
  schedulerName: "" # the first of schedulerNames if empty
  # Also keep them on the nodes that are labelled berth/managed=true, and let them tolerate the pool's taint.
  fencedPool: true

# Any other setting of docs/settings.md, in lower case and without BERTH_, such as `workers: 4`.
settings:
  log_format: json

resources:
  requests: {cpu: 500m, memory: 1Gi}
# For every pod but Redis's. Without an affinity, replicas prefer different nodes.
# A constraint without a labelSelector gets that of its Deployment.
affinity: {}
topologySpreadConstraints: []
extraEnv: []

podLabels: {}
podAnnotations: {}
volumes: []
volumeMounts: []
serviceAccount:
  annotations: {}
podDisruptionBudget:
  enabled: true
# Gives Berth's Lease calls the priority level `leader-election`, so that they never queue behind Bindings.
flowSchema:
  enabled: true

# These apply to every pod of the chart, Redis's included.
# `scheduler` places them, so it must not be Berth.
scheduler: default-scheduler
priorityClassName: system-cluster-critical
# Some clusters, GKE among them, allow a system-* class only in a namespace that has a quota for it.
priorityQuota:
  enabled: true
nodeSelector: {}
tolerations: []
# Each replaces the chart's own, which meet the `restricted` Pod Security Standard as user 10001.
podSecurityContext: {}
securityContext: {}

redis:
  # A Secret whose key `url` holds the URL of your own Redis. With none, the chart runs a Redis.
  urlSecret: ""
  # The rest is for that bundled Redis. An empty password is generated once and kept across upgrades;
  # set one if you render with `helm template`, which cannot see the earlier one.
  password: ""
  image: redis:8.2.9 # or name@sha256:...
  affinity: {}
  # How long it stays on a node that is unreachable or not ready. Kubernetes's default is 300.
  tolerationSeconds: 2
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
