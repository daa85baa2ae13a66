"""Keeps a consumer with no slot in its job's domain, as when it replaces a pod on a failed node."""

from typing import NamedTuple

import numpy as np

from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.bookings.index import Tickets
from berth.placement.filtering import Cause, Refusal
from berth.placement.matching import wanted_by
from berth.placement.rule import Reason
from berth.placement.snapshot import Snapshot

_OUTSIDE = Reason("OutsideBookedDomain", "node(s) were outside the topology domain of its booking")


class Confinement(NamedTuple):
    nodes: Mask
    outside: int

    def explain(self, refusal: Refusal) -> Refusal:
        causes = (*refusal.causes, Cause("Booking", _OUTSIDE, self.outside))
        return refusal._replace(causes=causes, cures=refusal.cures | {REQUESTS.name})


def confinement_of(snapshot: Snapshot, pod: Pod) -> Confinement | None:
    """None if its pod set requires no domain, or if the pod itself selects only nodes elsewhere."""
    if not pod.shape.ticket:
        return None
    table = snapshot.nodes
    for uid in snapshot.view(Tickets).served(pod.shape.ticket):
        own = [
            each for each in snapshot.objects(REQUESTS)[uid].domains if each.requests == pod.shape.requests
        ]
        if own and all(each.label for each in own):
            nodes = np.logical_or.reduce([table.label(each.label).among([each.value]) for each in own])
            wanted = table.present & wanted_by(table, pod.shape)
            is_sent_elsewhere = nodes.any() and not (nodes & wanted).any()
            if (outside := int(np.count_nonzero(table.present & ~nodes))) and not is_sent_elsewhere:
                return Confinement(nodes, outside)
    return None
