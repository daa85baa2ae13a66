# Six pods of four GPUs. The nodes of nodes.yaml hold four at once, so two wait for the first to finish.
apiVersion: batch/v1
kind: Job
metadata:
  name: hello
spec:
  parallelism: 6
  completions: 6
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: trainer
          image: busybox:1.37
          command: [sleep, "20"]
          resources:
            limits: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "4"}
