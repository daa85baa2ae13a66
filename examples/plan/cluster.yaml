# A small cluster, laid out as `kubectl get nodes,pods -A -o yaml` prints one.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      kubernetes.io/hostname: gpu-1
      topology.kubernetes.io/zone: zone-a
    name: gpu-1
  spec:
    taints:
    - effect: NoSchedule
      key: nvidia.com/gpu
  status:
    allocatable:
      cpu: "32"
      memory: 128Gi
      nvidia.com/gpu: "4"
      pods: "110"
    conditions:
    - status: "True"
      type: Ready
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      kubernetes.io/hostname: node-1
      topology.kubernetes.io/zone: zone-a
    name: node-1
  spec: {}
  status:
    allocatable:
      cpu: "8"
      memory: 32Gi
      pods: "110"
    conditions:
    - status: "True"
      type: Ready
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      kubernetes.io/hostname: node-2
      topology.kubernetes.io/zone: zone-b
    name: node-2
  spec: {}
  status:
    allocatable:
      cpu: "8"
      memory: 32Gi
      pods: "110"
    conditions:
    - status: "True"
      type: Ready
- apiVersion: v1
  kind: Pod
  metadata:
    name: inference
    namespace: ml
  spec:
    containers:
    - image: inference
      name: main
      resources:
        requests:
          cpu: "4"
          memory: 16Gi
          nvidia.com/gpu: "1"
    nodeName: gpu-1
  status:
    phase: Running
- apiVersion: v1
  kind: Pod
  metadata:
    name: postgres
    namespace: shop
  spec:
    containers:
    - image: postgres
      name: main
      resources:
        requests:
          cpu: 3500m
          memory: 12Gi
    nodeName: node-1
  status:
    phase: Running
- apiVersion: v1
  kind: Pod
  metadata:
    name: backup
    namespace: shop
  spec:
    containers:
    - image: backup
      name: main
      resources:
        requests:
          cpu: "8"
          memory: 1Gi
    nodeName: node-2
  status:
    phase: Succeeded
kind: List
metadata:
  resourceVersion: ""
