"""Negotiates a node with drivers through a PodSchedulingContext, as in Kubernetes 1.29 and 1.30."""
