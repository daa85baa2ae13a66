# A second queue, whose Workloads may ask for one rack. Replace example.com/rack with your nodes' label.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: racks
spec:
  levels:
    - nodeLabel: example.com/rack
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gpu-racks
spec:
  topologyName: racks
  nodeLabels: {kubernetes.io/os: linux}  # a flavor with a topology must select its nodes by some label
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: berth-racks
spec:
  provisioningClassName: check-capacity.autoscaling.x-k8s.io
  retryStrategy: {backoffLimitCount: 10000, backoffBaseSeconds: 5, backoffMaxSeconds: 60}
  # Kueue picks the hosts itself. This keeps it within the rack that Berth booked.
  podSetUpdates:
    nodeSelector:
      - key: example.com/rack
        valueFromProvisioningClassDetail: berth/domain.0
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: berth-racks
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: berth-racks}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: racks
spec:
  namespaceSelector: {}
  preemption:
    withinClusterQueue: LowerPriority
  admissionChecksStrategy:
    admissionChecks:
      - name: berth-racks
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: gpu-racks
          resources:
            - {name: cpu, nominalQuota: 256}
            - {name: memory, nominalQuota: 2Ti}
            - {name: nvidia.com/gpu, nominalQuota: 32}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: racks
  namespace: default
spec:
  clusterQueue: racks
