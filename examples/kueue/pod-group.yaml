# A launcher and two GPU workers, which start together or not at all.
apiVersion: v1
kind: Pod
metadata:
  name: mpi-launcher
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: training
    kueue.x-k8s.io/pod-group-name: mpi
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "3"
spec:
  schedulerName: berth
  restartPolicy: Never
  tolerations:
    - {key: berth/managed, operator: Exists, effect: NoSchedule}
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "600"]
      resources:
        limits: {cpu: "4", memory: 4Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: mpi-worker-0
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: training
    kueue.x-k8s.io/pod-group-name: mpi
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "3"
spec:
  schedulerName: berth
  restartPolicy: Never
  tolerations:
    - {key: berth/managed, operator: Exists, effect: NoSchedule}
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "600"]
      resources:
        limits: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "1"}
---
apiVersion: v1
kind: Pod
metadata:
  name: mpi-worker-1
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: training
    kueue.x-k8s.io/pod-group-name: mpi
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "3"
spec:
  schedulerName: berth
  restartPolicy: Never
  tolerations:
    - {key: berth/managed, operator: Exists, effect: NoSchedule}
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "600"]
      resources:
        limits: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "1"}
