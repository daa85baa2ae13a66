# Books room for four GPU pods. Once the request is Provisioned, apply job.yaml.
apiVersion: v1
kind: PodTemplate
metadata:
  name: trainer
template:
  spec:
    containers:
      - name: trainer
        image: busybox:1.37
        command: [sleep, "600"]
        resources:
          requests: {cpu: "2", memory: 8Gi}
          limits: {nvidia.com/gpu: "1"}
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata:
  name: train
spec:
  provisioningClassName: check-capacity.autoscaling.x-k8s.io
  parameters:
    ValidUntilSeconds: "3600"
  podSets:
    - podTemplateRef: {name: trainer}
      count: 4
