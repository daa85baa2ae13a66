"""The scores that depend only on how full a node would be."""

import numpy as np

from berth.model.pod import Pod
from berth.placement.arrays import Scores
from berth.placement.nodes import NodeTable


def fullness_points(nodes: NodeTable, pod: Pod, copies: int) -> Scores:
    """Each node's points once it holds this many more such pods: least allocated, plus balance."""
    shape = pod.shape
    free_points = np.zeros(nodes.size)
    fractions = []
    for resource in ("cpu", "memory"):
        allocatable = np.maximum(nodes.allocatable[resource], 1)
        used = nodes.used[resource] + copies * shape.requests.get(resource, 0)
        padded = used + nodes.padding[resource] + copies * shape.padding.get(resource, 0)
        free_points += np.floor(np.maximum(allocatable - padded, 0) * 100.0 / allocatable)
        fractions.append(np.minimum(used / allocatable, 1))
    points: Scores = np.floor(free_points / 2)
    if "cpu" in shape.requests or "memory" in shape.requests:
        points += np.floor((1 - np.abs(fractions[0] - fractions[1]) / 2) * 100)
    return points
