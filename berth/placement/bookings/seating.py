"""Finds a consumer its slot. Within the slot's size it needs no room; beyond it, only room that is free."""

from collections.abc import Iterator

import numpy as np

from berth.model.hold import Hold
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, SPENT
from berth.model.requests.consumer import needs_exact_size
from berth.model.shape import Shape, shape_of
from berth.placement.bookings.index import Slots, eligible
from berth.placement.filtering import judge
from berth.placement.rules.devices import Devices
from berth.placement.snapshot import Snapshot


def seats(snapshot: Snapshot, pod: Pod, most: int) -> Iterator[Hold]:
    """Slots for one such pod after another. Each is out of the snapshot when given: put the pod there."""
    candidates = _candidates(snapshot, pod)
    while candidates:
        passed_over: list[Hold] = []
        barred: set[tuple[str, str]] = set()
        for slot in candidates:
            place = (slot.pod.shape.key, slot.node)
            if place not in barred or slot.takes:
                snapshot.drop_hold(slot.id)
                if _takes_place_of(snapshot, pod, slot):
                    yield slot
                    snapshot.put_hold(_remainder(slot, pod))
                    if not (most := most - 1):
                        return
                    continue
                snapshot.put_hold(slot)
                barred.add(place)
            passed_over.append(slot)
        # A seated pod can open a slot that was barred, as when it evens out a spread.
        candidates = passed_over if len(passed_over) < len(candidates) else []


def seats_left(snapshot: Snapshot, pod: Pod) -> int:
    """At most how many such pods could take a slot now."""
    if not pod.shape.ticket:
        return 0
    with snapshot.what_if():
        usable = next(seats(snapshot, pod, 1), None) is not None
    return len(_candidates(snapshot, pod)) if usable else 0


def _candidates(snapshot: Snapshot, pod: Pod) -> list[Hold]:
    """The slots of the pod's own set first, so that it leaves the other sets theirs."""
    shape = pod.shape
    slots = list(snapshot.view(Slots).open_to(shape.ticket)) if shape.ticket else []
    if needs_exact_size(shape.ticket):
        slots = [slot for slot in slots if slot.amounts == shape.requests]
    # A new pod waits for its claims to be made. No slot helps with that, so none is tried.
    if not slots or Devices().objection(snapshot, pod):
        return []
    allowed, row_of = eligible(snapshot, pod), snapshot.nodes.row_of
    shapes = {slot.pod.shape.key: slot.pod.shape for slot in slots}
    unlikeness = {key: _unlikeness(shape, each) for key, each in shapes.items()}
    usable = [slot for slot in slots if allowed[row_of[slot.node]]]
    return sorted(usable, key=lambda slot: (unlikeness[slot.pod.shape.key], slot.node, slot.id))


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
    if (row := snapshot.nodes.row_of.get(slot.node)) is None:
        return False
    node = np.zeros(snapshot.nodes.size, dtype=bool)
    node[row] = True
    # What the slot covers is the pod's even if a nominee has its eye on the node. On an overfilled node it is
    # not: the kubelet would reject the pod, and the slot is about to be moved.
    requests = pod.shape.requests
    if any(snapshot.nodes.free(resource)[row] < wanted for resource, wanted in requests.items()):
        return False
    beyond = {name: wanted for name, wanted in requests.items() if wanted > slot.amounts.get(name, 0)}
    judged = pod.model_copy(update={"shape": pod.shape.changed(requests=beyond)})
    return bool(judge(snapshot, judged, node).feasible[row])


def _remainder(slot: Hold, pod: Pod) -> Hold:
    """What the ledger will keep of the slot, until the status records it as used."""
    left = {name: amount - pod.shape.requests.get(name, 0) for name, amount in slot.amounts.items()}
    return slot._replace(
        id=SPENT + slot.id.removeprefix(OPEN),
        amounts={name: amount for name, amount in left.items() if amount > 0},
        pod=slot.pod.model_copy(update={"shape": bare(slot.pod.shape)}),
    )


def bare(shape: Shape) -> Shape:
    """A shape that no other pod's rules can see, for room whose pod is counted elsewhere."""
    return shape_of({"namespace": "-", "priority": shape.priority})
