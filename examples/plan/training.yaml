# Does not fit in cluster.yaml.
apiVersion: v1
kind: PodTemplate
metadata:
  name: trainer
  namespace: ml
template:
  spec:
    tolerations:
      - key: nvidia.com/gpu
        operator: Exists
    containers:
      - name: trainer
        image: trainer
        resources:
          limits:
            cpu: 8
            memory: 32Gi
            nvidia.com/gpu: 2
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata:
  name: training
  namespace: ml
spec:
  provisioningClassName: check-capacity.autoscaling.x-k8s.io
  podSets:
    - count: 4
      podTemplateRef:
        name: trainer
---
apiVersion: vm.neon.tech/v1
kind: VirtualMachine
metadata:
  name: metrics-db
  namespace: ml
spec:
  schedulerName: berth
  guest:
    cpus: {min: 1, max: 4, use: 2}
    memorySlotSize: 1Gi
    memorySlots: {min: 1, max: 16, use: 4}
    rootDisk:
      image: postgres
