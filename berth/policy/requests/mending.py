"""Finds new room for the slots of an announced booking whose nodes no longer take them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from berth.model.requests.booking import Booking, Slot, slot_id, slot_name
from berth.model.requests.request import Request
from berth.placement.bookings.consumers import given_up
from berth.placement.bookings.damage import misplaced
from berth.placement.bookings.fitting import Fit, fit
from berth.placement.bookings.keeping import lift_kept_room
from berth.placement.bookings.moving import ReadBookings, moves_for_lost
from berth.placement.bookings.revising import Draft
from berth.placement.bookings.shortage import shortage_of
from berth.placement.placer import Placer, occupy
from berth.placement.snapshot import Snapshot
from berth.policy.requests.decision import Decision, Health, watch
from berth.policy.requests.status import losses_in
from berth.policy.requests.verdict import Obstacle


def mend(
    placer: Placer,
    read: ReadBookings,
    request: Request,
    booking: Booking,
    broken: list[Slot],
    now: float,
    grace: float,
) -> Decision:
    """The lost slots take free room, or have other slots move. Or some take room, and the rest wait."""
    snapshot, lost = placer.snapshot, booking.roomless + broken
    whole = watch(snapshot, request, booking.sets)
    with _opened(snapshot, request, booking, lost):
        found = fit(placer, request, booking.sets, anew(lost, booking.revision))
        if isinstance(found, Fit):
            return Decision(Draft.of(snapshot, request, *found), lost, wait=whole)
        lack = shortage_of(snapshot, request, found, str).lack
    if moves := moves_for_lost(snapshot, read, request, booking, lost):
        return Decision(moves=moves, wait=whole)
    # Room that is freed piece by piece would otherwise all go to smaller work.
    if some := _all_but(lost, found.short):
        with _opened(snapshot, request, booking, some):
            found = fit(placer, request, booking.sets, anew(some, booking.revision))
            if isinstance(found, Fit):
                return Decision(Draft.of(snapshot, request, *found), some, wait=whole, is_partial=True)
    losses = losses_in(request, {slot.node for slot in broken}, now)
    wait = watch(snapshot, request, booking.sets, Health.DEGRADED)
    if overdue := [slot for slot in broken if now >= losses[slot.node] + grace]:
        return Decision(
            Draft(booking.sets, anew(overdue, booking.revision)), overdue, wait=wait, is_partial=True
        )
    obstacle = Obstacle(lack, stranded=len(broken), losses=losses)
    return Decision(obstacle=obstacle, wait=wait, wake_at=min(losses.values(), default=math.inf) + grace)


def improve(snapshot: Snapshot, request: Request, booking: Booking) -> Decision:
    """The slots that affinity or spread refuses are moved, if all the booking's slots pass then."""
    if not booking.slots:
        return Decision()
    whole = Decision(wait=watch(snapshot, request, booking.sets))
    ids = {hold.id for hold in misplaced(snapshot, request.uid)}
    if not (slots := ids and [each for each in booking.slots if slot_id(request.uid, each.name) in ids]):
        return whole
    with _opened(snapshot, request, booking, slots):
        found = fit(Placer(snapshot), request, booking.sets, anew(slots, booking.revision))
        if not isinstance(found, Fit):
            return whole
        draft = Draft.of(snapshot, request, *found)
        occupy(snapshot, found.placements)
        return whole if misplaced(snapshot, request.uid) else whole._replace(draft=draft, vacated=slots)


@contextmanager
def vacating(snapshot: Snapshot, request: Request, slots: Sequence[Slot]) -> Iterator[None]:
    """What if these slots' pods were to go elsewhere? Their room stays taken until that is recorded."""
    with snapshot.what_if():
        for slot in slots:
            if slot.node and (hold := snapshot.holds.get(slot_id(request.uid, slot.name))):
                snapshot.drop_hold(hold.id)
                snapshot.put_hold(given_up(hold)._replace(takes={}))
        yield


def anew(slots: Sequence[Slot], revision: int) -> tuple[Slot, ...]:
    """Slots with no room, to stand in for these from the next revision on."""
    return tuple(
        slot.without_room()._replace(name=slot_name(revision + 1, number))
        for number, slot in enumerate(slots)
    )


@contextmanager
def _opened(snapshot: Snapshot, request: Request, booking: Booking, slots: Sequence[Slot]) -> Iterator[None]:
    """As `vacating`, and with the room that is kept for waiting requests open to these slots."""
    with vacating(snapshot, request, slots):
        lift_kept_room(snapshot, request, booking.sets)
        yield


def _all_but(slots: Sequence[Slot], short: Mapping[int, int]) -> list[Slot]:
    """Leaves out so many of each set's last slots."""
    left, found = Counter(slot.set for slot in slots) - Counter(short), []
    for slot in slots:
        if left[slot.set]:
            left[slot.set] -= 1
            found.append(slot)
    return found
