"""Finds the slots that their nodes can no longer honour, and the changes that can make them so."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from berth.model.cures import PLACED, RELEASED, REPELLED
from berth.model.hold import Hold
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.model.requests.booking import SPENT, Booking, PodSet, Slot, slot_id
from berth.model.requests.request import Request
from berth.placement.bookings.booked import lift_spent
from berth.placement.bookings.fitting import bookable
from berth.placement.bookings.index import Slots
from berth.placement.filtering import coupling_rules, filter_nodes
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
    nodes = bookable(snapshot, pod_set)
    yield from (slot for slot in slots if not nodes[snapshot.nodes.row_of[slot.node]])
    yield from _refused(snapshot, slots)


def _refused(snapshot: Snapshot, slots: Sequence[Hold]) -> Iterator[Hold]:
    for rule in paced(rules_for(snapshot, slots[0].pod.shape)):
        if not rule.sums:
            yield from rule.lost_slots(snapshot, slots)


def has_refused_slots(snapshot: Snapshot, uid: str) -> bool:
    """A quick check, which needs no booking. It leaves out what a change to the slots' own nodes can do."""
    return any(any(_refused(snapshot, slots)) for slots in _sets_of(snapshot, uid))


def misplaced(snapshot: Snapshot, uid: str) -> list[Hold]:
    """The slots that affinity or spread refuses now. The pods that would cure that may be on their way."""
    found: list[Hold] = []
    with snapshot.what_if():
        for slots in _sets_of(snapshot, uid):
            pod = slots[0].pod
            if not (rules := [rule for rule in coupling_rules(snapshot, pod) if PLACED in rule.cures]):
                continue
            lift_spent(snapshot)
            keys = [each.key for rule in rules for each in rule.topologies(snapshot, pod.shape)]
            passed: set[Hashable] = set()
            for slot in paced(slots):
                row = snapshot.nodes.row_of[slot.node]
                domains = tuple(int(snapshot.nodes.label(key).codes[row]) for key in keys) or row
                if domains in passed:
                    continue
                snapshot.drop_hold(slot.id)
                if filter_nodes(snapshot, slot.pod, snapshot.nodes.only(row), rules).feasible[row]:
                    snapshot.put_hold(slot)
                    passed.add(domains)
                else:
                    found.append(slot)
    return found


def hazards(snapshot: Snapshot, pods: Iterable[Pod]) -> frozenset[str]:
    """The changes after which these pods' slots are rechecked, beside those to their own nodes."""
    found = {REPELLED}
    for pod in paced(pods):
        for rule in rules_for(snapshot, pod.shape):
            if rule.couples(snapshot, pod):
                found |= rule.cures | {PLACED} if rule.reads_pods else rule.cures
                continue
            found |= rule.cures - {NODES.name, PLACED, RELEASED}
            if not rule.reads_pods or rule.pre_filter(snapshot, pod):
                continue
            if any(rule.rejections(snapshot, pod, snapshot.nodes.present)):
                found.add(NODES.name)  # the node of a pod that repels it may be relabelled
    return frozenset(found)


def _sets_of(snapshot: Snapshot, uid: str) -> list[list[Hold]]:
    return [list(each.values()) for each in snapshot.view(Slots).by_request.get(uid, {}).values()]


def _excess(snapshot: Snapshot, row: int, resources: set[str]) -> Counter[str]:
    """How far the node is over, not counting what slots have already given up."""
    nodes = snapshot.nodes
    over = Counter({name: -int(nodes.free(name)[row]) for name in resources})
    if any(amount > 0 for amount in over.values()):
        for hold in snapshot.holds_at[row].values():
            if hold.id.startswith(SPENT):
                over.subtract(hold.amounts)
    return over
