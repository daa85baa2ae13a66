"""Claims that a driver allocates, as in Kubernetes 1.29 and 1.30."""
