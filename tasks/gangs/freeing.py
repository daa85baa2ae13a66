"""Frees the room that requests keep for a gang which runs nowhere, once that is too little to start it.

Otherwise two such gangs could each keep a part of the room that either needs.
"""

from berth.model.kinds import REQUESTS
from berth.placement.bookings.index import Slots, Tickets
from berth.placement.gangs.gang import Gang
from berth.policy.gangs.mending import is_kept_in_vain
from state.bookings import give_up, read_bookings
from tasks.runtime import Runtime


def free_partial_room(runtime: Runtime, gang: Gang) -> None:
    """For a complete gang that does not fit."""
    if gang.placed or not (tickets := {pod.shape.ticket for pod in gang.waiting} - {""}):
        return
    snapshot = runtime.snapshot
    uids = {uid for ticket in tickets for uid in snapshot.view(Tickets).served(ticket)}
    if uids.isdisjoint(snapshot.view(Slots).by_request):
        return
    bookings = read_bookings(runtime.store, [snapshot.objects(REQUESTS)[uid] for uid in uids])
    # An unsettled booking is left out. The gang's next retry looks again.
    if bookings.keys() == uids and is_kept_in_vain(gang, bookings.values()):
        for uid, booking in bookings.items():
            give_up(runtime.store, uid, [slot.name for slot in booking.kept])
