# Runs in the room that request.yaml has booked.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        autoscaling.x-k8s.io/consume-provisioning-request: train
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: trainer
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {nvidia.com/gpu: "1"}
