# Both pods run in one rack. It needs racks.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: racks
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        kueue.x-k8s.io/podset-required-topology: example.com/rack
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
