"""How pods relate to placed pods: the counts behind topology spread and pod affinity.

Counts are per selector and node, and follow each change of a hold. They are summed per domain when read,
so a node that changes its labels needs no upkeep.
"""
