"""Where a pod fits. Pure: array operations on a snapshot, with no I/O."""
