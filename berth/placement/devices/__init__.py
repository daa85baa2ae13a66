"""Dynamic Resource Allocation: which devices a pod would get on each node."""
