# Goes before Workloads of lower priority. Kueue evicts them if it needs their quota.
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hotfix
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: training
    kueue.x-k8s.io/priority-class: urgent
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      tolerations:
        - {key: berth/managed, operator: Exists, effect: NoSchedule}
      containers:
        - name: trainer
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "4"}
