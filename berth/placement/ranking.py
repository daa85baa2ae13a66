"""Picks the best node for one pod after another of the same shape, scoring again only what has changed."""

from collections.abc import Iterator

import numpy as np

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
        self._merits: Scores | None = None
        self._merits_with_another: Scores | None = None
        self._taken: set[int] = set()
        """The rows for which `_merits_with_another` is out of date."""
        self._last_row: int | None = None

    def points(self, feasible: Mask) -> Scores:
        """Each node's whole points; those of infeasible nodes mean nothing."""
        return np.floor(self._current_merits() + self._preferences(feasible)[0])

    def best_rows(self, feasible: Mask) -> Iterator[int]:
        """Rows until none has room. Past the first, they hold good only if no rule couples the pod."""
        preferences, relative = self._preferences(feasible)
        totals = self._current_merits() + preferences
        self._last_row = row = int(np.where(feasible, totals, -np.inf).argmax())
        yield row
        feasible = feasible.copy()
        room = copies_fitting(self._snapshot, self._pod)
        shifting = any(score.shifts(self._snapshot, self._pod) for score in self._scores)
        left = int(np.count_nonzero(feasible))
        totals[~feasible] = -np.inf
        while True:
            if filled := room[row] <= 0:
                feasible[row] = False
                left -= 1
                if not left:
                    return
            merits = self._current_merits()
            if shifting or (relative and filled):
                preferences, relative = self._preferences(feasible)
                totals = np.where(feasible, merits + preferences, -np.inf)
            else:
                totals[row] = -np.inf if filled else merits[row] + preferences[row]
            self._last_row = row = int(totals.argmax())
            room[row] -= 1
            yield row

    def _preferences(self, feasible: Mask) -> tuple[Scores, bool]:
        """The scores that weigh nodes against each other, with the tie-break, and whether any applied."""
        total, relative = _tiebreak(self._snapshot.nodes, self._seed), False
        for score in self._scores:
            if (points := score.points(self._snapshot, self._pod, feasible)) is not None:
                total, relative = total + score.weight * points, True
        return total, relative

    def _current_merits(self) -> Scores:
        """A placement changes one node's merits, so one look ahead serves until a node is chosen twice."""
        row, self._last_row = self._last_row, None
        if self._merits is None or row in self._taken:
            self._merits, self._merits_with_another = self._merit_points(1), None
            self._taken.clear()
        elif row is not None:
            if self._merits_with_another is None:
                self._merits, self._merits_with_another = self._merit_points(1), self._merit_points(2)
            else:
                self._merits[row] = self._merits_with_another[row]
                self._taken.add(row)
        return self._merits

    def _merit_points(self, copies: int) -> Scores:
        return merit_points(self._snapshot, self._settings, self._pod, copies)


def _tiebreak(nodes: NodeTable, seed: int | None) -> Scores:
    """Less than one point for each node, so that it orders only nodes that score the same."""

    def compute() -> Scores:
        if seed is not None:
            return np.random.default_rng(seed).random(nodes.size)
        ranks = np.argsort(np.argsort(np.array(nodes.names)))
        return 1 - (ranks + 1) / (nodes.size + 1)

    return nodes.memo(("tiebreak", seed), compute)
