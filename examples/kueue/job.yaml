# Kueue starts this Job once Berth has booked both its pods.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: training
  annotations:
    # Kueue passes these on as the request's parameters.
    provreq.kueue.x-k8s.io/ValidUntilSeconds: "3600"
    provreq.kueue.x-k8s.io/BookingSeconds: "900"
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
            requests: {cpu: "2", memory: 8Gi}
            limits: {nvidia.com/gpu: "1"}
