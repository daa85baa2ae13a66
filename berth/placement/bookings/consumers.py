"""Finds a consumer its slot. Within the slot's size it needs no room; beyond it, only room that is free."""

from collections.abc import Iterator
from itertools import chain
from random import Random

from berth.model.hold import Hold
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.requests.booking import OPEN, SPENT
from berth.model.requests.consumer import needs_exact_size
from berth.model.shape import Shape, shape_of
from berth.placement.bookings.index import Slots
from berth.placement.filtering import eligible, filter_nodes
from berth.placement.nominees import room_for
from berth.placement.profile import rules_for
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time


def slots_for(snapshot: Snapshot, pod: Pod, most: int, seed: int | None = None) -> Iterator[Hold]:
    """Slots for one such pod after another. Each is out of the snapshot when given: put the pod there."""
    while most:
        wanted = most
        barred: set[tuple[str, str]] = set()
        for slot in _candidates(snapshot, pod, seed):
            check_time()
            place = (slot.pod.shape.key, slot.node)
            if place in barred and not slot.takes:
                continue
            snapshot.drop_hold(slot.id)
            if not _takes_place_of(snapshot, pod, slot):
                snapshot.put_hold(slot)
                barred.add(place)
                continue
            yield slot
            snapshot.put_hold(given_up(slot)._replace(amounts=_beyond(slot.amounts, pod.shape.requests)))
            if not (most := most - 1):
                return
        # A pod that has taken its slot can open a slot that was barred, as when it evens out a spread.
        if most == wanted:
            return


def slots_left(snapshot: Snapshot, pod: Pod) -> int:
    """At most how many such pods could take a slot now."""
    if not pod.shape.ticket:
        return 0
    with snapshot.what_if():
        usable = next(slots_for(snapshot, pod, 1), None) is not None
    return sum(map(len, snapshot.view(Slots).open_to(pod.shape.ticket))) if usable else 0


def sets_open_to(snapshot: Snapshot, pod: Pod) -> list[list[Hold]]:
    """The slots of the pod's own set first, so that it leaves the other sets theirs."""
    shape = pod.shape
    sets = list(snapshot.view(Slots).open_to(shape.ticket))
    if needs_exact_size(shape.ticket):
        sets = [slots for slots in sets if slots[0].pod.shape.requests == shape.requests]
    return sorted(sets, key=lambda slots: _unlikeness(shape, slots[0].pod.shape))


def _candidates(snapshot: Snapshot, pod: Pod, seed: int | None) -> Iterator[Hold]:
    sets, row_of = sets_open_to(snapshot, pod), snapshot.nodes.row_of
    if not sets or not (allowed := eligible(snapshot, pod)).any():
        return
    for slots in sets:
        # Each worker starts elsewhere, so that two seldom choose the same slot.
        start = 0 if seed is None else Random(seed).randrange(len(slots))
        # Kept slots go first, since they expire sooner and yield to preemptors.
        ordered = sorted(chain(slots[start:], slots[:start]), key=lambda slot: not slot.kept)
        yield from (slot for slot in ordered if allowed[row_of[slot.node]])


def _unlikeness(pod: Shape, slot: Shape) -> tuple[float, ...]:
    wanted, booked = pod.requests, slot.requests
    pairs = [(wanted.get(resource, 0), booked.get(resource, 0)) for resource in wanted.keys() | booked.keys()]
    return (
        any(want > have for want, have in pairs),
        sum(abs(want - have) / max(want, have) for want, have in pairs),
        len(pod.claims) != len(slot.claims),
        not slot.node_selector.items() <= pod.node_selector.items(),
        slot.affinity != pod.affinity,
        not slot.labels.items() <= pod.labels.items(),
    )


def _takes_place_of(snapshot: Snapshot, pod: Pod, slot: Hold) -> bool:
    row = snapshot.nodes.row_of[slot.node]
    node = snapshot.nodes.only(row)
    # What the slot covers is the pod's even if another is nominated to the node. On an overfilled node it is
    # not: the kubelet would reject the pod, and the slot is about to be moved.
    requests = pod.shape.requests
    if any(snapshot.nodes.free(resource)[row] < wanted for resource, wanted in requests.items()):
        return False
    if larger := _beyond(requests, slot.amounts):
        room = room_for(snapshot, pod)
        if any(room[resource][row] < requests[resource] for resource in larger):
            return False
    rules = [rule for rule in rules_for(snapshot, pod.shape) if not rule.sums]
    return bool(filter_nodes(snapshot, pod, node, rules, in_slot=True).feasible[row])


def _beyond(these: Amounts, those: Amounts) -> Amounts:
    return {name: more for name, amount in these.items() if (more := amount - those.get(name, 0)) > 0}


def given_up(slot: Hold) -> Hold:
    """The room that the ledger will go on holding, until the status records that the slot is gone."""
    pod = slot.pod._replace(shape=bare(slot.pod.shape))
    return slot._replace(id=SPENT + slot.id.removeprefix(OPEN), pod=pod, kept=False)


def bare(shape: Shape) -> Shape:
    """A shape that no other pod's rules can see, for room whose pod is counted elsewhere."""
    return shape_of({"namespace": "-", "priority": shape.priority})
