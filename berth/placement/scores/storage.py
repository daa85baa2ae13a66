"""Prefers the nodes whose storage a pod's unbound claims would fill the least."""

from functools import cached_property

import numpy as np

from berth.model.pod import Pod
from berth.placement.arguments import ShapePoint, VolumeBindingArgs
from berth.placement.arrays import Mask, Scores
from berth.placement.score import Score, Weights
from berth.placement.scores.resources import curve_through
from berth.placement.snapshot import Snapshot
from berth.placement.storage.claims import unbound_claims
from berth.placement.storage.matching import VolumeMatch
from berth.placement.versions import is_at_least

_EMPTIEST_FIRST = (ShapePoint(utilization=0, score=10), ShapePoint(utilization=100, score=0))


class StorageUse(Score):
    """The mean over storage classes. It runs from Kubernetes 1.37, and wherever a profile gives a `shape`."""

    plugin = "VolumeBinding"
    Args = VolumeBindingArgs
    args: VolumeBindingArgs
    reads = frozenset({"namespace", "mounts"})

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        if not self.shifts(snapshot, pod):
            return None
        unbound = unbound_claims(snapshot, pod.shape)
        points, classes = np.zeros(snapshot.nodes.size), np.zeros(snapshot.nodes.size)
        for asked, capacity in VolumeMatch(snapshot, unbound).use_by_class():
            percent = np.minimum(asked * 100.0 // np.maximum(capacity, 1), 100)
            points += self._curve[percent.astype(np.intp)] * (asked > 0)
            classes += asked > 0
        return np.floor(points / np.maximum(classes, 1) + 0.5)

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return (
            bool(pod.shape.mounts.claims)
            and (bool(self.args.shape) or is_at_least(snapshot, 37))
            and bool(unbound_claims(snapshot, pod.shape))
        )

    def when_packing(self, weights: Weights) -> None:
        return None

    def gives_way(self, pod: Pod) -> bool:
        return True

    @cached_property
    def _curve(self) -> Scores:
        return curve_through(self.args.shape or _EMPTIEST_FIRST)
