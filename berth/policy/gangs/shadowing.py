"""Berth's opinion of a gang that another scheduler places. It leaves the snapshot as it was."""

from collections.abc import Collection

from berth.placement.gangs.gang import Gang
from berth.placement.placer import Placer
from berth.placement.shadowing import ROOM_USED, Opinion, unused_since
from berth.policy.gangs import messages
from berth.policy.gangs.planning import Shortfall, plan


def of_gang(placer: Placer, gang: Gang, nodes: Collection[str] = (), since: float = 0) -> Opinion:
    """Whether the rest of its minimum fits. The `nodes` of a plan made at `since` must have stayed unused."""
    snapshot = placer.snapshot
    if refusal := messages.objection(snapshot, gang):
        return Opinion(refusal)
    with snapshot.what_if():
        found = plan(placer, gang)
    if isinstance(found, Shortfall):
        return Opinion(messages.does_not_fit(snapshot, gang, found))
    if len(unused_since(snapshot, nodes, since)) < len(nodes):
        return Opinion(ROOM_USED)
    return Opinion(nodes=tuple(sorted({each.hold.node for each in found.placements})))
