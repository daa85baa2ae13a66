"""Parks a gang that found no room as a request is parked, and wakes it once its minimum would fit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from berth.model.cures import BOUND, booking_cure
from berth.model.hold import Hold
from berth.model.kinds import GROUP_KINDS, VMS
from berth.model.pod import Pod
from berth.model.requests.booking import stand_in
from berth.model.successor import of_a_successor
from berth.placement.bookings.fitting import headroom
from berth.placement.bookings.keeping import is_same_room, kept_for, room_to_keep
from berth.placement.bookings.shortage import cures_for
from berth.placement.gangs.gang import Gang, gang_of
from berth.placement.placer import Placer
from berth.placement.preemption.search import Tiers
from berth.placement.sizing import sized
from berth.placement.snapshot import Snapshot
from berth.policy.gangs.ask import ask_for, request_for
from berth.policy.gangs.ordering import request_of_gang
from berth.policy.gangs.planning import Shortfall, first_for, is_complete, plan, ready
from berth.policy.gangs.preempting import as_preemptor, nominations_of, preempt
from berth.policy.requests.decision import Wait
from berth.policy.requests.starvation import Period, period_of
from berth.settings import Settings
from state.gangs import Waiting, read_waiting
from state.queue import EVERYONE, Item, Park
from tasks.requests.waking import park_for
from tasks.runtime import Runtime


class Rest(NamedTuple):
    park: Park
    keep: Sequence[Hold]
    """The freed room to keep for it."""
    until: float


def resolve(snapshot: Snapshot, key: str, waiting: Waiting) -> Gang:
    """Read the waiting pods first, and then catch up, so that none is both waiting and placed."""
    pods = (pod for pod in waiting.pods if pod.uid not in snapshot.holds)
    return gang_of(snapshot, key, [sized(snapshot, pod) or _without_vm(pod) for pod in pods])


def _without_vm(pod: Pod) -> Pod:
    return pod._replace(shape=pod.shape.changed(problem="its VirtualMachine was not found"))


def starvation(settings: Settings, gang: Gang, now: float) -> Period:
    """It counts from when the gang was complete. One that runs in part wastes room, and starves at once."""
    since = max((pod.created for pod in first_for(gang.missing, ready(gang))), default=0)
    if gang.placed:
        since -= int(settings.keep_room_after) + 1
    return period_of(settings, request_for(gang).model_copy(update={"created": since}), now)


def rest_of(settings: Settings, snapshot: Snapshot, gang: Gang, shortfall: Shortfall, now: float) -> Rest:
    if request_of_gang(snapshot, gang.key):  # room is kept for that, and must not be kept from it
        return Rest(park_of(snapshot, gang, shortfall), [], math.inf)
    starves, until = starvation(settings, gang, now)
    keep = _room_to_keep(snapshot, gang, shortfall) if starves else []
    return Rest(park_of(snapshot, gang, shortfall, starves=starves, keeps_room=bool(keep)), keep, until)


def _room_to_keep(snapshot: Snapshot, gang: Gang, shortfall: Shortfall) -> list[Hold]:
    """Members that differ only in the claims made for them are one pod set here."""
    pods = (
        pod._replace(shape=of_a_successor(pod.shape, same_volumes=True)) if pod.shape.claims else pod
        for pod in shortfall.ask.pods
    )
    request, sets, _ = ask_for(snapshot, gang, pods)
    return room_to_keep(snapshot, request, sets + shortfall.to_come)


def park_of(
    snapshot: Snapshot, gang: Gang, shortfall: Shortfall, *, starves: bool = False, keeps_room: bool = True
) -> Park:
    """By default, for a gang that waits for its victims."""
    ask, preemptor = shortfall.ask, as_preemptor(snapshot, gang)
    # Any of its pods may be among those that make up the minimum.
    has_choice = len(ready(gang)) > len(ask.pods)
    sets = ask_for(snapshot, gang, ready(gang)).sets if has_choice else ask.sets
    cures = cures_for(snapshot, ask.request, sets) | {VMS.name for each in sets if each.shape.runner}
    if shortfall.lacking:  # a group that goes or shrinks is owed less
        sets, cures = sets + shortfall.to_come, cures | {kind.name for kind in GROUP_KINDS.values()}
    if preemptor and any(snapshot.view(Tiers).being_bound_below(preemptor.shape.priority)):
        cures |= {BOUND}
    if ordering := request_of_gang(snapshot, gang.key):
        cures |= {booking_cure(ordering.uid)}
    wait = Wait(cures, snapshot.position, is_reviewable=True)
    has_ticket = any(pod.shape.ticket for pod in ask.pods)
    alone = bool(keeps_room or gang.placed or has_choice or has_ticket or gang.min_resources)
    request = ask.request if alone else ask.anonymous(snapshot)
    park = park_for(snapshot.settings, request, sets, wait, alone=alone, starves=starves)
    return park._replace(wants=park.wants and park.wants.model_copy(update={"preempts": bool(preemptor)}))


def probe(runtime: Runtime, item: Item) -> int | Park:
    snapshot = runtime.snapshot
    gang = resolve(snapshot, item.id, read_waiting(runtime.store, [item.id])[item.id])
    if gang.problem or gang.is_open or not is_complete(gang):
        return EVERYONE
    with snapshot.what_if():
        found = plan(Placer(snapshot), gang)
    if not isinstance(found, Shortfall):
        request, sets, _ = ask_for(snapshot, gang, (each.hold.pod for each in found.placements))
        copies = (
            headroom(snapshot, each, stand_in(request, each.shape, "probe")) // each.size for each in sets
        )
        return max(min(copies), 1)
    with snapshot.what_if():
        change = preempt(Placer(snapshot), gang, found)
    if (
        change.takes_free_room
        or change.placements
        or not all(each.nomination for each in change.renominations)
    ):
        return 1
    if nominations_of(snapshot, gang):
        return park_of(snapshot, gang, found)
    rest = rest_of(runtime.settings, snapshot, gang, found, runtime.store.now())
    return rest.park if is_same_room(kept_for(snapshot, gang.key), rest.keep) else 1
