"""Picks the best node for one pod after another of the same shape, scoring again only what has changed."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import default_rng  # NumPy would load it late: 20 ms of each worker's first pod

from berth.model.pod import Pod
from berth.placement.arrays import Mask, Scores
from berth.placement.node_points import NodePoints
from berth.placement.nodes import NodeTable
from berth.placement.nominees import copies_fitting
from berth.placement.profile import packed, profile_of
from berth.placement.score import Copies, Score, Weights
from berth.placement.snapshot import Snapshot

_SAME_COST = 1e-9


class Ranking:
    """It relies on the caller placing one such pod on each row that it gives, and changing nothing else."""

    def __init__(self, snapshot: Snapshot, pod: Pod, seed: int | None = None, packing: Weights = ()) -> None:
        """With `packing`, nodes are filled one by one, whatever the pod's profile prefers."""
        self._snapshot, self._pod, self._seed = snapshot, pod, seed
        scoring = profile_of(snapshot, pod.shape).scoring
        self._scoring = packed(scoring, packing)._replace(overriding=()) if packing else scoring
        self._placed = np.zeros(snapshot.nodes.size, dtype=np.int64)
        self._levels: list[Scores] = []
        """Every node's own points for its first such pod, its second, and so on as far as any has got."""
        self._last_row: int | None = None

    def points(self, feasible: Mask) -> Scores:
        """Each node's whole points; those of infeasible nodes mean nothing."""
        return np.floor(self._own_points + self._relative_points(feasible)[0])

    def best_rows(self, feasible: Mask) -> Iterator[int]:
        """Rows until none has room. Past the first, they hold good only if no rule couples the pod."""
        self._note_placement()
        totals, relative, any_relative = self._totals(feasible)
        self._last_row = row = self._best(totals, feasible)
        yield row
        feasible, left = feasible.copy(), int(np.count_nonzero(feasible))
        room = copies_fitting(self._snapshot, self._pod)
        shifting = any(score.shifts(self._snapshot, self._pod) for score, _ in self._scoring.relative)
        while True:
            self._note_placement()
            if filled := room[row] <= 0:
                feasible[row] = False
                left -= 1
                if not left:
                    return
            if shifting or (any_relative and filled):
                totals, relative, any_relative = self._totals(feasible)
            else:
                totals[row] = -np.inf if filled else self._own_points[row] + relative[row]
            self._last_row = row = self._best(totals, feasible)
            room[row] -= 1
            yield row

    def preferred_takes(self, row: int) -> Mapping[str, Any]:
        scores, snapshot, pod = self._scoring.overriding, self._snapshot, self._pod
        return {
            key: each for score in scores for key, each in score.preferred_takes(snapshot, pod, row).items()
        }

    def _best(self, totals: Scores, feasible: Mask) -> int:
        """The row with the most points, unless an overriding score finds a cheaper one."""
        row, among = int(totals.argmax()), feasible
        for score in self._scoring.overriding:
            costs = np.where(among, score.costs(self._snapshot, self._pod, among), np.inf)
            if costs[row] > costs.min() + _SAME_COST and (firm := self._firm_points(feasible)) is not None:
                costs[firm < firm[row]] = np.inf
            among = costs <= costs.min() + _SAME_COST
            if not among[row]:
                row = int(np.where(among, totals, -np.inf).argmax())
        return row

    def _firm_points(self, feasible: Mask) -> Scores | None:
        """The sum of the scores that do not give way. None if they give all nodes the same."""
        total = None
        for score, weight in self._firm_scores:
            if (points := score.points(self._snapshot, self._pod, feasible)) is not None:
                total = weight * points if total is None else total + weight * points
        return total

    @cached_property
    def _firm_scores(self) -> list[tuple[Score, int]]:
        summed = (*self._scoring.alone, *self._scoring.relative)
        return [(score, weight) for score, weight in summed if not score.gives_way(self._pod)]

    @cached_property
    def _own_points(self) -> Scores:
        """The sum of the scores that judge each node alone, for the next pod."""
        self._levels, self._placed = self._snapshot.view(NodePoints).levels(self._pod, self._scoring.alone)
        if not self._levels:
            self._levels.append(self._points_with(1))
        points = self._levels[0].copy()
        for count in range(1, len(self._levels)):
            np.copyto(points, self._levels[count], where=self._placed == count)
        return points

    def _points_with(self, copies: Copies) -> Scores:
        total = np.zeros(self._snapshot.nodes.size)
        for score, weight in self._scoring.alone:
            if (points := score.points_with(self._snapshot, self._pod, copies)) is not None:
                total += points if weight == 1 else weight * points
        return total

    def _totals(self, feasible: Mask) -> tuple[Scores, Scores, bool]:
        relative, any_relative = self._relative_points(feasible)
        return np.where(feasible, self._own_points + relative, -np.inf), relative, any_relative

    def _relative_points(self, feasible: Mask) -> tuple[Scores, bool]:
        """The scores that weigh nodes against each other, with the tie-break, and whether any applied."""
        total, any_relative = _tiebreak(self._snapshot.nodes, self._seed), False
        for score, weight in self._scoring.relative:
            if (points := score.points(self._snapshot, self._pod, feasible)) is not None:
                total, any_relative = total + weight * points, True
        return total, any_relative

    def _note_placement(self) -> None:
        row, self._last_row = self._last_row, None
        if row is None:
            return
        self._placed[row] += 1
        placed = int(self._placed[row])
        if placed == len(self._levels):
            self._levels.append(self._points_with(placed + 1 - self._placed))
        self._own_points[row] = self._levels[placed][row]


def _tiebreak(nodes: NodeTable, seed: int | None) -> Scores:
    """Less than one point for each node, so that it orders only nodes that score the same."""

    def compute() -> Scores:
        if seed is not None:
            return default_rng(seed).random(nodes.size)
        ranks = np.argsort(np.argsort(np.array(nodes.names)))
        return 1 - (ranks + 1) / (nodes.size + 1)

    return nodes.memo(("tiebreak", seed), compute)
