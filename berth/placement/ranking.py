"""Picks the best node for one pod after another of the same shape, scoring again only what has changed."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.random import default_rng  # NumPy would load it late: 20 ms of each worker's first pod

from berth.model.pod import Pod
from berth.placement.arrays import Mask, Scores
from berth.placement.nodes import NodeTable
from berth.placement.rules.resources import copies_fitting
from berth.placement.scores import scores_for
from berth.placement.scores.merits import merit_points
from berth.placement.snapshot import Snapshot
from berth.settings import Settings


class Ranking:
    """It relies on the caller placing one such pod on each row that it gives, and changing nothing else."""

    def __init__(self, snapshot: Snapshot, settings: Settings, pod: Pod, seed: int | None = None) -> None:
        self._snapshot, self._settings, self._pod, self._seed = snapshot, settings, pod, seed
        self._scores = scores_for(settings)
        self._placed = np.zeros(snapshot.nodes.size, dtype=np.int64)
        self._later_merits: list[Scores] = []
        """Every node's merits for its second such pod, its third, and so on as far as any node has got."""
        self._last_row: int | None = None

    def points(self, feasible: Mask) -> Scores:
        """Each node's whole points; those of infeasible nodes mean nothing."""
        return np.floor(self._merits + self._preferences(feasible)[0])

    def best_rows(self, feasible: Mask) -> Iterator[int]:
        """Rows until none has room. Past the first, they hold good only if no rule couples the pod."""
        self._note_placement()
        totals, preferences, relative = self._totals(feasible)
        self._last_row = row = int(totals.argmax())
        yield row
        feasible, left = feasible.copy(), int(np.count_nonzero(feasible))
        room = copies_fitting(self._snapshot, self._pod)
        shifting = any(score.shifts(self._snapshot, self._pod) for score in self._scores)
        while True:
            self._note_placement()
            if filled := room[row] <= 0:
                feasible[row] = False
                left -= 1
                if not left:
                    return
            if shifting or (relative and filled):
                totals, preferences, relative = self._totals(feasible)
            else:
                totals[row] = -np.inf if filled else self._merits[row] + preferences[row]
            self._last_row = row = int(totals.argmax())
            room[row] -= 1
            yield row

    @cached_property
    def _merits(self) -> Scores:
        return merit_points(self._snapshot, self._settings, self._pod, 1)

    def _totals(self, feasible: Mask) -> tuple[Scores, Scores, bool]:
        preferences, relative = self._preferences(feasible)
        return np.where(feasible, self._merits + preferences, -np.inf), preferences, relative

    def _preferences(self, feasible: Mask) -> tuple[Scores, bool]:
        """The scores that weigh nodes against each other, with the tie-break, and whether any applied."""
        total, relative = _tiebreak(self._snapshot.nodes, self._seed), False
        for score in self._scores:
            if (points := score.points(self._snapshot, self._pod, feasible)) is not None:
                total, relative = total + score.weight * points, True
        return total, relative

    def _note_placement(self) -> None:
        row, self._last_row = self._last_row, None
        if row is None:
            return
        self._placed[row] += 1
        placed = int(self._placed[row])
        if placed > len(self._later_merits):
            more = placed + 1 - self._placed
            self._later_merits.append(merit_points(self._snapshot, self._settings, self._pod, more))
        self._merits[row] = self._later_merits[placed - 1][row]


def _tiebreak(nodes: NodeTable, seed: int | None) -> Scores:
    """Less than one point for each node, so that it orders only nodes that score the same."""

    def compute() -> Scores:
        if seed is not None:
            return default_rng(seed).random(nodes.size)
        ranks = np.argsort(np.argsort(np.array(nodes.names)))
        return 1 - (ranks + 1) / (nodes.size + 1)

    return nodes.memo(("tiebreak", seed), compute)
