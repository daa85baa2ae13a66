"""Prefers the domains with the fewest peers, by the pod's `ScheduleAnyway` constraints."""

import math

import numpy as np

from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.arrays import Mask, Scores
from berth.placement.peers.spreading import (
    Constraint,
    ground_of,
    labelled_with,
    peers_by_domain,
    soft_constraints,
)
from berth.placement.rule import Score
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

HOSTNAME = "kubernetes.io/hostname"


class SoftSpread(Score):
    weight = 2

    def constraints(self, snapshot: Snapshot, shape: Shape) -> tuple[Constraint, ...]:
        return soft_constraints(shape) if shape.topology_spread_constraints else ()

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        constraints, nodes = self.constraints(snapshot, pod.shape), snapshot.nodes
        if not constraints:
            return None
        ranked = feasible & labelled_with(nodes, constraints[0].needed_keys)
        if not ranked.any():
            return None
        crowding = np.zeros(nodes.size)
        for constraint in paced(constraints):
            ground = ground_of(nodes, pod.shape, constraint)
            by_host = constraint.written.topology_key == HOSTNAME
            per_peer = math.log((np.count_nonzero(ranked) if by_host else ground.domains.count(ranked)) + 2)
            crowding += peers_by_domain(snapshot, constraint, ground) * per_peer
            crowding += ground.domains.labelled * float(constraint.written.max_skew - 1)
        crowding = np.rint(crowding)
        contenders = crowding[ranked]
        lowest, highest = contenders.min(), contenders.max()
        points: Scores = ranked * (
            np.floor((highest + lowest - crowding) * 100 / highest) if highest else 100.0
        )
        return points

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return any(constraint.counts_itself for constraint in self.constraints(snapshot, pod.shape))
