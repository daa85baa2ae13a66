"""Keeps a running gang whole, by the slots that the ledger keeps for the members that it loses."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from berth.model.hold import Hold
from berth.model.pod import Pod
from berth.model.requests.booking import Booking, Slot
from berth.model.successor import of_a_successor
from berth.placement.bookings.damage import damaged
from berth.placement.bookings.fitting import Fit
from berth.placement.bookings.index import Slots
from berth.placement.bookings.keeping import lift_kept_room
from berth.placement.gangs.gang import Gang, membership_of
from berth.placement.placer import Placer, occupy
from berth.placement.snapshot import Snapshot
from berth.policy.gangs.ask import ask_for, pod_set_of, request_for
from berth.policy.gangs.planning import Change, first_for, fit_near, name_of, ready, take_slots
from berth.policy.requests.replacements import demand_of


def unwanted(snapshot: Snapshot, gang: Gang, kept_since: float) -> list[Hold]:
    """The slots for which no replacement is due. The time of those from before `kept_since` is over."""
    if not gang.placed or gang.minimum.size <= 1:
        return list(gang.slots)
    running, lacking, found = Counter(hold.pod.shape.job for hold in gang.placed), gang.missing.size, []
    for slot in sorted(gang.slots, key=lambda slot: -slot.since):
        job = slot.pod.shape.job
        demand = demand_of(snapshot, job)
        # With no controller to ask, a gang that has its minimum has shrunk, or has had its replacement.
        is_due = lacking > 0 if demand is None else running[job] < demand.most
        if is_due and slot.since > kept_since:
            running[job] += 1
            lacking -= 1
        else:
            found.append(slot)
    return found


def is_kept_in_vain(gang: Gang, bookings: Collection[Booking]) -> bool:
    """Whether its requests have no pod left, and too few slots ever to start it.

    A slot on a failed node counts, as it is placed again.
    """
    if any(booking.running for booking in bookings):
        return False
    consumers = sum(bool(pod.shape.ticket) for pod in first_for(gang.missing, ready(gang)))
    booked = sum(booking.size for booking in bookings)  # Kueue may leave some pods out of its request
    return sum(len(booking.slots) for booking in bookings) < min(consumers, booked)


def replace(placer: Placer, gang: Gang, lost: Sequence[Hold]) -> Change:
    """Gives waiting pods the room that is kept for them. That is no one else's, so each may go by itself."""
    if gang.problem or not gang.placed:
        return Change()
    pods = {pod.uid: pod for pod in ready(gang)}
    booked = take_slots(placer, list(pods.values()))  # a request that the gang consumes keeps that room
    left = (pod for uid, pod in pods.items() if gang.slots and uid not in placer.snapshot.holds)
    for slot in lost:
        placer.snapshot.drop_hold(slot.id)
    own = take_slots(placer, [pod._replace(shape=pod.shape.changed(ticket=gang.key)) for pod in left])
    for slot in lost:
        placer.snapshot.put_hold(slot)
    placements = [each._replace(hold=each.hold._replace(pod=pods[each.hold.id], slot="")) for each in own]
    return Change(booked + placements, freed=[name_of(each.hold.slot) for each in own])


def lost_slots(snapshot: Snapshot, gang: Gang) -> list[Hold]:
    """Those that their nodes can no longer honour."""
    shapes = {slot.pod.shape.key: slot.pod for slot in gang.slots}
    numbers = {key: number for number, key in enumerate(shapes)}
    sets = tuple(pod_set_of(snapshot, pod, 1) for pod in shapes.values())
    slots = tuple(Slot(name_of(each.id), numbers[each.pod.shape.key], each.node) for each in gang.slots)
    lost = {slot.name for slot in damaged(snapshot, request_for(gang), Booking(0, sets, slots))}
    return [slot for slot in gang.slots if name_of(slot.id) in lost]


def move(placer: Placer, gang: Gang, lost: Sequence[Hold]) -> Change:
    """Other room for these slots, in the same domain."""
    pods = [slot.pod._replace(shape=of_a_successor(slot.pod.shape, same_volumes=True)) for slot in lost]
    return _keep(placer, gang, pods, lost)


def restore(placer: Placer, gang: Gang) -> Change:
    """Room for all that an incomplete gang lacks. A lost ledger may have kept that for replacements."""
    pods = without_room(placer.snapshot, gang)
    return _keep(placer, gang, pods, ()) if pods else Change()


def without_room(snapshot: Snapshot, gang: Gang) -> list[Pod]:
    """The rest of a running gang's minimum after a rebuild: pods that wait, and then pods to come."""
    tickets = {hold.pod.shape.ticket for hold in gang.placed}
    if any(any(snapshot.view(Slots).open_to(ticket)) for ticket in tickets):
        return []  # its request's record has restored that room
    waiting = first_for(gang.missing, gang.waiting)
    absent = gang.missing.less(map(membership_of, waiting))
    roles = [*Counter(absent.roles).elements(), *[None] * (absent.size - sum(absent.roles.values()))]
    models = {role: _most_common(_with_role(gang, role)) for role in set(roles)}
    return [*waiting, *(models[role] for role in roles)]


def _with_role(gang: Gang, role: str | None) -> Iterator[Pod]:
    pods = [hold.pod for hold in gang.placed]
    yield from [pod for pod in pods if membership_of(pod).role == role] or pods


def _most_common(pods: Iterable[Pod]) -> Pod:
    """A pod to come, of the size that most of these have."""
    by_size: dict[object, list[Pod]] = {}
    for pod in pods:
        by_size.setdefault(frozenset(pod.shape.requests.items()), []).append(pod)
    return Pod(of_a_successor(max(by_size.values(), key=len)[0].shape, same_volumes=False), "", "")


def _keep(placer: Placer, gang: Gang, pods: Sequence[Pod], lost: Sequence[Hold]) -> Change:
    snapshot = placer.snapshot
    with snapshot.what_if():
        for slot in lost:
            snapshot.drop_hold(slot.id)
        ask = ask_for(snapshot, gang, pods)
        lift_kept_room(snapshot, ask.request, ask.sets)
        found = fit_near(placer, gang, ask)
    if not isinstance(found, Fit):
        return Change()
    for slot in lost:
        snapshot.drop_hold(slot.id)
    occupy(snapshot, found.placements)
    return Change(kept=ask.for_members(found.placements), freed=[name_of(slot.id) for slot in lost])
