"""Frees the room that is kept for replacements which will not come. `lib/seats.lua` is what keeps it."""

from berth.model.requests.booking import Booking
from berth.model.requests.request import Request
from berth.policy.requests.replacements import unwanted
from state.bookings import give_up, read_bookings
from tasks.runtime import Runtime


def free_unwanted(runtime: Runtime, request: Request, booking: Booking, now: float) -> Booking | None:
    """Gives the booking as it is then, or None if it is unsettled."""
    if not booking.kept:
        return booking
    if not (slots := unwanted(runtime.snapshot, request, booking, now - runtime.settings.replacement_wait)):
        return booking
    give_up(runtime.store, request.uid, [slot.name for slot in slots])
    found = read_bookings(runtime.store, [request]).get(request.uid)
    runtime.catch_up()
    return found
