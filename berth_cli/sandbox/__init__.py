"""A local control plane: a real etcd, kube-apiserver and Redis that only their own user can reach."""

DEFAULT_VERSION = "1.34"
