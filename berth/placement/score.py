"""The contract of a score: all that ranking needs to know of one."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from berth.model.pod import Pod
from berth.placement.arrays import Counts, Mask, Scores
from berth.placement.plugin import Plugin
from berth.placement.snapshot import Snapshot
from berth.settings import Settings

Copies = int | Counts
"""One number for all nodes, or one for each."""
Weights = tuple[tuple[str, int], ...]
"""Resources, and how much each counts."""


class Score(Plugin):
    """A preference among feasible nodes, which may be normalised over them."""

    weight: ClassVar[int] = 1
    """Unless the profile gives one."""
    reads: ClassVar[frozenset[str] | None] = None
    """The fields of a pod's shape that its points depend on. None stands for all."""

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        """Whole points for each node, from 0 to 100 if it is feasible. None if all would get the same."""
        raise NotImplementedError

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        """Whether placing such a pod can change the points of the next, while the same nodes are feasible."""
        return True

    def when_packing(self, weights: Weights) -> "Score | None":
        """What stands in its place when nodes are filled one by one. None if it would work against that."""
        return self

    def gives_way(self, pod: Pod) -> bool:
        """Whether an `OverridingScore` may overrule it: it states no preference of the pod's."""
        return False

    def lacks(self, settings: Settings) -> str:
        """What has yet to be set before it can do anything. Until then, profiles leave it out."""
        return ""


class NodeScore(Score):
    """A score that judges each node alone, so that placing a pod changes the points of its node only.

    It is the quicker sort: a batch of like pods asks it once for each pod that the fullest node gets.
    """

    def points_with(self, snapshot: Snapshot, pod: Pod, copies: Copies) -> Scores | None:
        """Each node's points if it held this many more such pods. The caller does not alter the array."""
        raise NotImplementedError

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        return self.points_with(snapshot, pod, 1)

    def is_repeatable(self, snapshot: Snapshot, pod: Pod) -> bool:
        """Whether the points follow from the snapshot and `reads` alone, so a later batch may reuse them."""
        return self.reads is not None


class OverridingScore(Score):
    """A score that is not added to the others, and so has no weight.

    Their sum names a node. This score may then choose any other node that is no worse by the scores that do
    not give way to it. Where its costs are equal, the sum decides.
    """

    def costs(self, snapshot: Snapshot, pod: Pod, among: Mask) -> Scores:
        """The lowest wins. Only those of the nodes `among` matter. The caller does not alter the array."""
        raise NotImplementedError

    def expect(self, snapshot: Snapshot, pods: Sequence[Pod]) -> None:
        """These pods are about to be decided, and are not yet in the snapshot."""

    def preferred_takes(self, snapshot: Snapshot, pod: Pod, row: int) -> Mapping[str, Any]:
        """What a coupled pod had better get along with the node, for `Rule.reserve`."""
        return {}


def normalized(raw: Counts, feasible: Mask) -> Scores | None:
    """Points in proportion to the highest feasible sum, or None if that is zero. No sum may be negative."""
    best = (raw * feasible).max()
    return np.floor(raw * 100.0 / best) if best else None
