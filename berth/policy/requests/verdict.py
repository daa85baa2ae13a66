"""Decides a request's next status from what the ledger holds for it and what stands in its way."""

from collections.abc import Mapping
from typing import NamedTuple

from berth.model.node import Node
from berth.model.requests.booking import Booking
from berth.model.requests.record import LONGEST_RECORD
from berth.model.requests.request import PROVISIONED, Request
from berth.policy.requests.status import FOUND, NOT_FOUND, Status
from berth.policy.requests.terms import Terms


class Obstacle(NamedTuple):
    message: str
    reason: str = NOT_FOUND
    final: bool = False


class RequestState(NamedTuple):
    request: Request
    terms: Terms
    booking: Booking
    obstacle: Obstacle | None = None
    reason: str = FOUND
    """The reason for `Provisioned=True`, if the booking is whole."""

    @property
    def has_begun(self) -> bool:
        """Whether pods have come. Kueue evicts those of a request that fails."""
        return self.booking.has_pods or len(self.booking.slots) < self.booking.size


def needs_room(request: Request, terms: Terms, booking: Booking, now: float) -> bool:
    """Whether it is still worth finding room for."""
    if request.ended_at or booking.is_over:
        return False
    if until := terms.booked_until(request):
        return now < until
    return not terms.fault and (now < terms.deadline or booking.has_pods)


def verdict(state: RequestState, nodes: Mapping[str, Node], now: float) -> Status:
    request, terms, booking = state[:3]
    status = Status.of(request, now)
    until = terms.booked_until(request)
    if request.ended_at:
        return status
    if until and now >= until:
        return status.expired("CapacityReservationTimeExpired", "The booking's time is over")
    if booking.sets and (until or not booking.roomless):
        return _booked(status, state, nodes)
    return status if until else _waiting(status, state)


def _booked(status: Status, state: RequestState, nodes: Mapping[str, Node]) -> Status:
    booking, obstacle = state.booking, state.obstacle
    loss = ""
    if lost := len(booking.roomless):
        if obstacle is None:
            return status  # another worker has just changed the booking, and the request is to be seen again
        loss = f"{lost} of its {booking.size} pods lost their room. Of those, {obstacle.message}"
        if not state.has_begun:
            return status.failed("FailedToBookCapacity", loss)
    booked = status.provisioned(booking, nodes, state.reason).degraded(loss)
    if not booking.slots:
        return booked.expired("CapacityBookingConsumed", "All its pods have come")
    if sum(map(len, booked.details.values())) > LONGEST_RECORD:
        message = "The booking is too large to store in the status: split the request"
        end = status.expired if state.has_begun else status.failed
        return end("FailedToBookCapacity", message)
    return booked


def _waiting(status: Status, state: RequestState) -> Status:
    request, terms, booking, obstacle, _ = state
    if terms.fault:
        obstacle = Obstacle(f"The request is not valid: {terms.fault}", "InvalidRequest", final=True)
    elif status.now >= terms.deadline and not state.has_begun:
        waited = f"It was not provisioned within {terms.deadline - request.created:.0f} seconds"
        last = request.condition(PROVISIONED)
        obstacle = Obstacle(f"{waited}: {last.message}" if last else waited, "Expired", final=True)
    if obstacle is None:
        return status
    if obstacle.final and not state.has_begun:
        return status.failed(obstacle.reason, obstacle.message)
    if booking.sets:
        is_empty = len(booking.roomless) == booking.size
        status = status.recording(Booking(booking.revision) if is_empty else booking)
    return status.refused(obstacle.message, obstacle.reason)
