"""Carries the points that nodes earn alone from one ranking to the next, while only like pods come and go.

Small gangs are planned one after another. Each would otherwise score every node several times.
"""

from collections.abc import Sequence

import numpy as np

from berth.model.base import Slim
from berth.model.hold import Hold
from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.arrays import Counts, Scores
from berth.placement.score import NodeScore
from berth.placement.snapshot import Snapshot, View

_MOST_LEVELS = 16  # past that, scoring anew costs less than picking each node's level


class NodePoints(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._shape: Shape | None = None
        """What the levels are for. None once they are out of date."""
        self._scores: Sequence[tuple[NodeScore, int]] = ()
        self._fields: set[str] = set()
        self._levels: list[Scores] = []
        self._added = np.zeros(0, dtype=np.int64)

    def levels(self, pod: Pod, scores: Sequence[tuple[NodeScore, int]]) -> tuple[list[Scores], Counts]:
        """Every node's points for its first such pod, its second, and so on, and how many each has got since.

        The caller extends the list, which may be empty.
        """
        added = self._added
        is_current = scores is self._scores and self._is_like(pod.shape) and len(self._levels) <= _MOST_LEVELS
        if is_current and added.min(initial=0) >= 0 and added.max(initial=0) < len(self._levels):
            return self._levels, added.copy()
        self._scores, self._levels, self._added = (
            scores,
            [],
            np.zeros(self.snapshot.nodes.size, dtype=np.int64),
        )
        self._fields = {"requests", "padding"}.union(*(score.reads or () for score, _ in scores))
        is_repeatable = all(score.is_repeatable(self.snapshot, pod) for score, _ in scores)
        self._shape = pod.shape if is_repeatable else None
        return self._levels, self._added.copy()

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        shape = hold.pod.shape
        if self._is_like(shape) and hold.amounts == shape.requests and not hold.takes:
            self._added[row] += sign
        else:
            self._shape = None

    def nomination_changed(self, hold: Hold, row: int, sign: int) -> None:
        self._shape = None

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        self._shape = None

    def _is_like(self, shape: Shape) -> bool:
        known = self._shape
        if known is not shape:
            if known is None or any(getattr(known, name) != getattr(shape, name) for name in self._fields):
                return False
            self._shape = shape  # the next is most often this very one
        return True
