"""Prepares the snapshot for the gangs that a rebuild found below their minimum."""

from collections.abc import Sequence
from contextlib import suppress

from berth.model.hold import Hold
from berth.model.kinds import REQUESTS
from berth.placement.bookings.index import Slots
from berth.placement.gangs.gang import Gang, gang_of
from berth.placement.placer import Placer
from berth.placement.time_limit import OverTime, time_limit
from berth.policy.gangs.resuming import shares
from state.bookings import read_bookings
from state.gangs import read_resuming, read_waiting
from state.store import Store
from tasks.gangs.waking import resolve
from tasks.requests.replacing import free_unwanted
from tasks.runtime import Runtime

_SEARCH_SECONDS = 2
"""The gate is shut meanwhile. Past this, the gangs are planned one by one."""


def free_stale_room(runtime: Runtime, now: float) -> None:
    """Kept room is freed with no write, so a record may have restored some that a gang had been given."""
    snapshot = runtime.catch_up()
    known = snapshot.objects(REQUESTS)
    requests = [
        known[uid]
        for uid, sets in snapshot.view(Slots).by_request.items()
        if uid in known and any(slot.kept for own in sets.values() for slot in own.values())
    ]
    bookings = read_bookings(runtime.store, requests)
    for request in requests:
        if booking := bookings.get(request.uid):
            free_unwanted(runtime, request, booking, now)


def set_aside(store: Store, placer: Placer, own: Sequence[Gang]) -> dict[str, list[Hold]]:
    """Adds a share for each such gang, in whichever worker's batch it is. Use it inside `what_if`."""
    snapshot, own_keys = placer.snapshot, {gang.key for gang in own}
    for hold in list(snapshot.nominations.values()):  # what the lost ledger had promised comes first
        if not (hold.pod.shape.gang and hold.pod.shape.gang.key in own_keys):
            snapshot.drop_hold(hold.id)
    keys = read_resuming(store) - own_keys
    short = sorted(key for key in keys if gang_of(snapshot, key, []).missing.size)
    gangs = [*own, *(resolve(snapshot, *each) for each in read_waiting(store, short).items())]
    found: dict[str, list[Hold]] = {}
    if len(gangs) > 1:
        with suppress(OverTime), time_limit(_SEARCH_SECONDS):
            found = shares(placer, sorted(gangs, key=lambda gang: gang.key))
    for holds in found.values():
        for hold in holds:
            snapshot.put_hold(hold)
    return found
