# The agent protocol has no authentication, so only Neon's agents may reach the port that serves it.
# /metrics is on the same port: add your Prometheus to `from`, knowing that it could then ask for permits.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth-vm-agents
  namespace: kube-system
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: berth
      name: autoscale-scheduler
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: [kube-system, neonvm-system]}
          podSelector:
            matchLabels: {name: autoscaler-agent}
      ports:
        - {protocol: TCP, port: 10299}
