"""The scores that depend only on how full a node would be with `copies` more such pods.

As in kube-scheduler, a resource that a node lacks is left out of that node's mean.
"""

from collections.abc import Mapping

import numpy as np

from berth.model.shape import Shape
from berth.placement.arrays import Counts, Scores
from berth.placement.nodes import NodeTable

Copies = int | Counts
"""One number for all nodes, or one for each."""

_BASIC = ("cpu", "memory")
_ALWAYS_SCORED = (*_BASIC, "ephemeral-storage")


def emptiness_points(nodes: NodeTable, shape: Shape, copies: Copies) -> Scores:
    """LeastAllocated: the mean percentage of cpu and memory left free."""
    points = np.zeros(nodes.size)
    for resource in _BASIC:
        free = nodes.allocatable[resource] - _padded_use(nodes, shape, copies, resource)
        points += _percent(np.maximum(free, 0, out=free), _divisor(nodes, resource))
    points /= _weight_on_offer(nodes, dict.fromkeys(_BASIC, 1))
    return np.floor(points, out=points)


def balance_points(nodes: NodeTable, shape: Shape, copies: Copies) -> Scores | float:
    """BalancedAllocation: how alike the shares of cpu and of memory in use are."""
    if "cpu" not in shape.requests and "memory" not in shape.requests:
        return 0.0
    cpu, memory = (
        np.minimum(
            (nodes.used[name] + copies * float(shape.requests.get(name, 0))) / _divisor(nodes, name), 1
        )
        for name in _BASIC
    )
    halves = nodes.memo(
        "half if both", lambda: 0.5 * (nodes.allocatable["cpu"] > 0) * (nodes.allocatable["memory"] > 0)
    )
    points: Scores = np.floor((1 - np.abs(cpu - memory) * halves) * 100)
    return points


def packing_points(nodes: NodeTable, shape: Shape, copies: Copies, weights: Mapping[str, int]) -> Scores:
    """MostAllocated: the weighted mean percentage in use. An extended resource counts if asked for."""
    weights = {
        name: weight for name, weight in weights.items() if name in _ALWAYS_SCORED or name in shape.requests
    }
    points = np.zeros(nodes.size)
    for resource, weight in weights.items():
        used = np.minimum(_padded_use(nodes, shape, copies, resource), nodes.allocatable[resource])
        points += weight * _percent(used, _divisor(nodes, resource))
    return np.floor(points / _weight_on_offer(nodes, weights))


def _padded_use(nodes: NodeTable, shape: Shape, copies: Copies, resource: str) -> Scores:
    added = copies * float(shape.requests.get(resource, 0) + shape.padding.get(resource, 0))
    use: Scores = np.add(nodes.used[resource] + nodes.padding[resource], added)
    return use


def _percent(part: Scores, whole: Scores) -> Scores:
    """Overwrites `part`."""
    part *= 100
    part /= whole
    return np.floor(part, out=part)


def _divisor(nodes: NodeTable, resource: str) -> Scores:
    return nodes.memo(("divisor", resource), lambda: np.maximum(nodes.allocatable[resource], 1.0))


def _weight_on_offer(nodes: NodeTable, weights: Mapping[str, int]) -> Scores:
    def compute() -> Scores:
        total = np.zeros(nodes.size)
        for resource, weight in weights.items():
            total += weight * (nodes.allocatable[resource] > 0)
        return np.maximum(total, 1)

    return nodes.memo(("weight on offer", *weights.items()), compute)
