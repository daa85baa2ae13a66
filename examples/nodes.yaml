# Four GPU nodes in two racks, for `berth sandbox --cluster` and `berth plan --cluster`.
apiVersion: v1
kind: Node
metadata:
  name: gpu-0
  labels:
    kubernetes.io/hostname: gpu-0
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-a
    example.com/rack: rack-0
status:
  allocatable: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4", pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels:
    kubernetes.io/hostname: gpu-1
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-a
    example.com/rack: rack-0
status:
  allocatable: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4", pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-2
  labels:
    kubernetes.io/hostname: gpu-2
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-b
    example.com/rack: rack-1
status:
  allocatable: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4", pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-3
  labels:
    kubernetes.io/hostname: gpu-3
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-b
    example.com/rack: rack-1
status:
  allocatable: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4", pods: "110"}
  conditions: [{type: Ready, status: "True"}]
