"""Books a burst of new requests in one commit, which saves each of them several round trips to Redis.

The plans are `Planner`'s usual ones. The first request that needs more than free room ends the burst.
It and those behind it go through `Reservation`.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from berth.model.requests.booking import Booking, PodSet, slot_hold
from berth.model.requests.request import Request
from berth.placement.bookings.keeping import kept_for
from berth.placement.time_limit import OverTime
from berth.policy.requests.decision import Decision
from berth.policy.requests.planning import Planner
from berth.policy.scale_up.ordering import GroupsNeeded
from state.bookings import Change, book, read_bookings
from state.queue import Batch
from tasks import line
from tasks.requests.reserving import is_coupled
from tasks.runtime import Runtime


class Ask(NamedTuple):
    """A request that has no booking yet."""

    request: Request
    sets: tuple[PodSet, ...]
    rank: str


def book_first_fits(
    runtime: Runtime, batch: Batch, asks: Sequence[Ask], deadline: float
) -> dict[str, Booking]:
    """Books requests in their order and in one commit, as far as each simply fits. Gives their bookings."""
    snapshot, changes = runtime.snapshot, []
    planner = Planner(runtime.settings, batch.now, None, threading.get_native_id())
    first_woken = line.offer_room(runtime, [each.rank for each in asks])
    with snapshot.what_if(), suppress(OverTime, GroupsNeeded):
        for request, sets, rank in asks:
            if rank > first_woken or time.monotonic() > deadline or kept_for(snapshot, request.uid):
                break
            plan = partial(planner.plan, snapshot, request, Booking(), sets)
            decision = runtime.limits.run(batch.lane, request.namespace, plan, request.pod_count)
            if not (draft := decision.draft) or not draft.places or decision != Decision(draft, []):
                break
            changes.append(
                Change(request, 0, draft.sets, draft.slots, (), is_coupled(snapshot, request, draft))
            )
            for slot in draft.slots:
                snapshot.put_hold(slot_hold(request, draft.sets[slot.set].shape, slot))
    if not changes or not line.may_commit(runtime, batch, asks[len(changes) - 1].rank):
        return {}
    done = book(runtime.store, batch.owner, snapshot.position, changes)
    found = read_bookings(runtime.store, [each.request for each in changes if each.request.uid in done])
    runtime.catch_up()
    return {uid: booking for uid, booking in found.items() if booking.sets and not booking.roomless}
