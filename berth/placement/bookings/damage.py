"""Finds the slots that their nodes can no longer honour."""

from collections import Counter
from collections.abc import Iterator

from berth.model.hold import Hold
from berth.model.requests.booking import SPENT, Booking, PodSet, Slot, slot_id
from berth.model.requests.request import Request
from berth.placement.profile import rules_for
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced


def damaged(snapshot: Snapshot, request: Request, booking: Booking) -> list[Slot]:
    """Those whose node went, turned their pods away, or was overfilled; of the last, no more than needed."""
    holds = {
        slot.name: hold
        for slot in booking.slots
        if (hold := snapshot.holds.get(slot_id(request.uid, slot.name)))
    }
    booked = [slot for slot in booking.slots if slot.name in holds]  # the others have no room, or a consumer
    by_set: dict[int, list[Hold]] = {}
    for slot in booked:
        by_set.setdefault(slot.set, []).append(holds[slot.name])
    lost = {hold.id for index, own in by_set.items() for hold in _lost(snapshot, booking.sets[index], own)}
    excess: dict[int, Counter[str]] = {}
    resources = {name for each in booking.sets for name in each.shape.requests}
    found = []
    for slot in paced(booked):
        hold = holds[slot.name]
        if (row := snapshot.nodes.row_of[hold.node]) not in excess:
            excess[row] = _excess(snapshot, row, resources)
        if hold.id in lost or any(excess[row][resource] > 0 for resource in hold.amounts):
            excess[row].subtract(hold.amounts)
            found.append(slot)
    return found


def _lost(snapshot: Snapshot, pod_set: PodSet, slots: list[Hold]) -> Iterator[Hold]:
    nodes = snapshot.nodes.present
    if pod_set.domain is not None:
        nodes = snapshot.nodes.label(pod_set.topology).among([pod_set.domain])
    yield from (slot for slot in slots if not nodes[snapshot.nodes.row_of[slot.node]])
    for rule in paced(rules_for(snapshot, pod_set.shape)):
        if not rule.sums:
            yield from rule.lost_slots(snapshot, slots)


def _excess(snapshot: Snapshot, row: int, resources: set[str]) -> Counter[str]:
    """How far the node is over, not counting what slots have already given up."""
    nodes = snapshot.nodes
    over = Counter({name: -int(nodes.free(name)[row]) for name in resources})
    if any(amount > 0 for amount in over.values()):
        for hold in snapshot.holds_at[row].values():
            if hold.id.startswith(SPENT):
                over.subtract(hold.amounts)
    return over
