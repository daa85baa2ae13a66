"""Which pods to evict, on which node, for a pod that fits nowhere. The choices are kube-scheduler's."""
