"""Which pods to evict for a pod or a gang that fits nowhere. Among single pods, as kube-scheduler does."""
