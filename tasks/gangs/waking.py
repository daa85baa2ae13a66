"""Parks a gang that found no room as a request is parked, and wakes it once its minimum would fit."""

from collections.abc import Sequence
from typing import NamedTuple

from berth.model.hold import Hold
from berth.model.kinds import GROUP_KINDS, VMS
from berth.model.pod import Pod
from berth.model.requests.booking import stand_in
from berth.placement.bookings.fitting import headroom
from berth.placement.bookings.keeping import is_same_room, kept_for, room_to_keep
from berth.placement.bookings.shortage import cures_for
from berth.placement.gangs.gang import Gang, gang_of
from berth.placement.placer import Placer
from berth.placement.sizing import sized
from berth.placement.snapshot import Snapshot
from berth.policy.gangs.ask import ask_for, request_for
from berth.policy.gangs.planning import Shortfall, first_for, is_complete, plan, ready
from berth.policy.requests.planning import Wait
from berth.policy.requests.starvation import Period, period_of
from berth.settings import Settings
from state.gangs import Waiting, read_waiting
from state.queue import Item, Park
from tasks.requests.waking import park_for
from tasks.review import EVERYONE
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
    ask = shortfall.ask
    starves, until = starvation(settings, gang, now)
    keep = room_to_keep(snapshot, ask.request, ask.sets + shortfall.to_come) if starves else []
    # Any of its pods may be among those that make up the minimum.
    has_choice = len(ready(gang)) > len(ask.pods)
    sets = ask_for(snapshot, gang, ready(gang)).sets if has_choice else ask.sets
    cures = cures_for(snapshot, ask.request, sets) | {VMS.name for each in sets if each.shape.runner}
    if shortfall.lacking:  # a group that goes or shrinks is owed less
        sets, cures = sets + shortfall.to_come, cures | {kind.name for kind in GROUP_KINDS.values()}
    wait = Wait(cures, snapshot.position, is_reviewable=True)
    has_ticket = any(pod.shape.ticket for pod in ask.pods)
    alone = bool(keep or gang.placed or has_choice or has_ticket or gang.min_resources)
    request = ask.request if alone else ask.anonymous(snapshot)
    return Rest(park_for(settings, request, sets, wait, alone=alone, starves=starves), keep, until)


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
    rest = rest_of(runtime.settings, snapshot, gang, found, runtime.store.now())
    return rest.park if is_same_room(kept_for(snapshot, gang.key), rest.keep) else 1
