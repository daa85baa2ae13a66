"""Keeps members that are placed one by one in the domains that their gang already uses."""

import numpy as np

from berth.model.pod import Pod
from berth.placement.arrays import Mask, Scores
from berth.placement.gangs.index import Members, domains_around
from berth.placement.score import Score
from berth.placement.snapshot import Snapshot


class GangLocality(Score):
    weight = 20  # above the sum of the others, since the gang's minimum also gets its domains first
    reads = frozenset({"gang"})

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        if not (member := pod.shape.gang) or not (label := member.topology.preferred):
            return None
        nodes = {hold.node for hold in snapshot.view(Members).placed(member.key)}
        return np.where(domains_around(snapshot, nodes, [label]), 100.0, 0.0) if nodes else None

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.gang and pod.shape.gang.topology.preferred)
