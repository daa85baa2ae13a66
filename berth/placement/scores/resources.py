"""The scores that depend on how full a node would be. A VM's runner pod has `runner_curve` instead.

As in kube-scheduler, a resource that a node lacks is left out of that node's mean, and an extended resource
counts only for pods that request it.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.arguments import BalancedAllocationArgs, FitArgs, Resource, ScoringStrategy, ShapePoint
from berth.placement.arrays import Scores
from berth.placement.nodes import NodeTable
from berth.placement.score import Copies, NodeScore, Score, Weights
from berth.placement.snapshot import Snapshot
from berth.placement.versions import is_at_least

_PADDED = ("cpu", "memory")
_ALWAYS_SCORED = (*_PADDED, "ephemeral-storage")


class Allocation(NodeScore):
    """The weighted mean, over resources, of the points that the scoring strategy gives for their use."""

    plugin = "NodeResourcesFit"
    Args = FitArgs
    args: FitArgs
    reads = frozenset({"requests", "padding", "runner"})

    def points_with(self, snapshot: Snapshot, pod: Pod, copies: Copies) -> Scores | None:
        nodes, shape, strategy = snapshot.nodes, pod.shape, self.args.scoring_strategy
        if shape.runner:
            return None
        weights = tuple([each for each in self._weights if _is_scored(shape, each[0])])
        if strategy.type == "RequestedToCapacityRatio":
            return self._by_ratio(nodes, shape, copies, weights)
        points = np.zeros(nodes.size)
        for resource, weight in weights:
            part = _capped_use(nodes, shape, copies, resource)
            if strategy.type == "LeastAllocated":
                np.subtract(_allocatable(nodes, resource), part, out=part)
            percent = _percent(nodes, resource, part)
            points += percent if weight == 1 else weight * percent
        points /= _weight_on_offer(nodes, weights)
        return np.floor(points, out=points)

    def when_packing(self, weights: Weights) -> Score:
        resources = tuple(Resource(name=name, weight=weight) for name, weight in weights)
        strategy = ScoringStrategy(type="MostAllocated", resources=resources)
        return Allocation(FitArgs.read({"scoringStrategy": strategy}))

    def gives_way(self, pod: Pod) -> bool:
        return True

    def _by_ratio(self, nodes: NodeTable, shape: Shape, copies: Copies, weights: Weights) -> Scores:
        """Here kube-scheduler also leaves out a resource that scores 0, and rounds to the nearest point."""
        points, counted = np.zeros(nodes.size), np.zeros(nodes.size)
        for resource, weight in weights:
            percent = _percent(nodes, resource, _capped_use(nodes, shape, copies, resource))
            own = self._curve.take(percent.astype(np.intp), mode="clip") * (nodes.allocatable[resource] > 0)
            points += weight * own
            counted += weight * (own > 0)
        return np.floor(points / np.maximum(counted, 1) + 0.5)

    @cached_property
    def _weights(self) -> Weights:
        return tuple((each.name, each.weight) for each in self.args.scoring_strategy.resources)

    @cached_property
    def _curve(self) -> Scores:
        ratio = self.args.scoring_strategy.requested_to_capacity_ratio
        assert ratio, "the arguments were checked"
        return curve_through(ratio.shape)


def curve_through(shape: tuple[ShapePoint, ...]) -> Scores:
    """The points for each whole percentage in use."""
    corners = [(each.utilization, each.score * 10) for each in shape]
    curve = np.full(101, float(corners[-1][1]))
    curve[: corners[0][0]] = corners[0][1]
    for (start, low), (end, high) in pairwise(corners):
        curve[start:end] = low + np.trunc((high - low) * np.arange(end - start) / (end - start))
    return curve


class BalancedAllocation(NodeScore):
    """How alike the shares in use of the resources are: 100 less their standard deviation.

    From Kubernetes 1.36 the points are for how much the pod improves that, and 75 if it changes nothing.
    """

    plugin = "NodeResourcesBalancedAllocation"
    Args = BalancedAllocationArgs
    args: BalancedAllocationArgs
    reads = frozenset({"requests", "padding", "runner"})

    def points_with(self, snapshot: Snapshot, pod: Pod, copies: Copies) -> Scores | None:
        nodes, shape = snapshot.nodes, pod.shape
        names = [each.name for each in self.args.resources if _is_scored(shape, each.name)]
        asks_for_none = shape.requests.keys().isdisjoint(names) and set(names).issubset(_ALWAYS_SCORED)
        if shape.runner or len(names) < 2 or asks_for_none:
            return None
        balance = _balance(nodes, shape, copies, names)
        if not is_at_least(snapshot, 36):
            return balance
        return 50 + np.floor((50 + balance - _balance(nodes, shape, copies - 1, names)) / 2)

    def when_packing(self, weights: Weights) -> None:
        return None

    def gives_way(self, pod: Pod) -> bool:
        return True


def _balance(nodes: NodeTable, shape: Shape, copies: Copies, names: list[str]) -> Scores:
    shares = [_share(nodes, shape, copies, name) for name in names]
    if len(names) == 2:
        halves = nodes.memo(("half if both", *names), lambda: 0.5 * _offered(nodes, names).all(axis=0))
        deviation = np.abs(shares[0] - shares[1]) * halves
    else:
        deviation = _deviation(np.array(shares), _offered(nodes, names))
    points: Scores = np.floor((1 - deviation) * 100)
    return points


def _is_scored(shape: Shape, resource: str) -> bool:
    if resource in _ALWAYS_SCORED:
        return True
    return resource != "pods" and (resource in shape.requests or resource in shape.padding)


def _capped_use(nodes: NodeTable, shape: Shape, copies: Copies, resource: str) -> Scores:
    """With padding, in a new array."""
    added = copies * float(shape.requests.get(resource, 0) + shape.padding.get(resource, 0))
    use: Scores = np.add(nodes.used[resource] + nodes.padding[resource], added)
    return np.minimum(use, _allocatable(nodes, resource), out=use)


def _share(nodes: NodeTable, shape: Shape, copies: Copies, resource: str) -> Scores:
    """Here nothing is made up for a container that requests no cpu or memory."""
    if resource in _PADDED:
        use = nodes.used[resource] + copies * float(shape.requests.get(resource, 0))
    else:
        use = _capped_use(nodes, shape, copies, resource)
    share: Scores = np.minimum(use / _divisor(nodes, resource), 1)
    return share


def _deviation(shares: Scores, offered: Scores) -> Scores:
    """Of each column. Two shares get kube-scheduler's shorter formula, which can round differently."""
    count, shares = np.maximum(offered.sum(axis=0), 1), shares * offered
    squares = (shares - shares.sum(axis=0) / count) ** 2 * offered
    gap = shares.max(axis=0) - np.where(offered, shares, 1).min(axis=0)
    deviation: Scores = np.where(count == 2, gap / 2, np.sqrt(squares.sum(axis=0) / count))
    return deviation


def _offered(nodes: NodeTable, resources: list[str]) -> Scores:
    """For each resource, 1 where a node has it."""
    return np.array([nodes.allocatable[name] > 0 for name in resources], dtype=float)


def _percent(nodes: NodeTable, resource: str, part: Scores) -> Scores:
    """Overwrites `part`."""
    part *= 100
    part /= _divisor(nodes, resource)
    return np.floor(part, out=part)


def _allocatable(nodes: NodeTable, resource: str) -> Scores:
    """As floats, since arithmetic on mixed types is slower."""
    return nodes.memo(("allocatable", resource), lambda: nodes.allocatable[resource].astype(float))


def _divisor(nodes: NodeTable, resource: str) -> Scores:
    return nodes.memo(("divisor", resource), lambda: np.maximum(nodes.allocatable[resource], 1.0))


def _weight_on_offer(nodes: NodeTable, weights: Weights) -> Scores:
    def compute() -> Scores:
        total = np.zeros(nodes.size)
        for resource, weight in weights:
            total += weight * (nodes.allocatable[resource] > 0)
        return np.maximum(total, 1)

    return nodes.memo(("weight on offer", *weights), compute)
