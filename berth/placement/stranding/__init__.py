"""How much of a scarce resource the cluster's usual pods can no longer use, and how a pod would change that.

The idea is fragmentation gradient descent, from Weng et al., "Beware of Fragmentation", USENIX ATC 2023.
"""
