# Asks for 24 GPUs, and gives its quota back each time that the cluster has no room for them.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: training
  annotations:
    provreq.kueue.x-k8s.io/noRetry: "true"
spec:
  suspend: true
  parallelism: 6
  completions: 6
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
