"""Prefers the nodes on which a pod's claims get the earlier alternatives of `firstAvailable`."""

import numpy as np

from berth.model.pod import Pod
from berth.placement.arrays import Mask, Scores
from berth.placement.devices.extended import extended_needs
from berth.placement.devices.fit import Fits
from berth.placement.devices.needs import Unschedulable, demand_of, needs_of
from berth.placement.devices.negotiation import is_negotiated
from berth.placement.score import Score, normalized
from berth.placement.snapshot import Snapshot


class EarlierAlternatives(Score):
    plugin = "DynamicResources"
    weight = 2
    reads = frozenset({"claims", "requests"})

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        if not pod.shape.claims or is_negotiated(pod):
            return None
        try:
            needs = needs_of(snapshot, pod)
            if all(len(each) == 1 for need in needs if need.grants is None for each in need.spec.requests):
                return None
            sums = np.zeros(snapshot.nodes.size, dtype=np.int64)
            for nodes, more in extended_needs(snapshot, pod, feasible):
                sums += snapshot.view(Fits).of(demand_of(snapshot, needs + more)).points(nodes)
        except Unschedulable:  # a profile may have the score without the filter
            return None
        return normalized(sums, feasible)

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.claims)
