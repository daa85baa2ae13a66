"""Decides a request's next status from what the ledger holds for it and what stands in its way."""

from collections.abc import Mapping
from typing import NamedTuple

from berth.model.node import Node
from berth.model.requests.booking import Booking
from berth.model.requests.record import LONGEST_RECORD
from berth.model.requests.request import BOOKING_EXPIRED, PROVISIONED, Request
from berth.policy.requests.status import FOUND, NOT_FOUND, PREEMPTED, Status
from berth.policy.requests.terms import Terms


class Obstacle(NamedTuple):
    message: str
    reason: str = NOT_FOUND
    final: bool = False
    stranded: int = 0
    """How many slots stay on nodes that cannot take their pods, in case that room returns."""
    losses: Mapping[str, int] = {}
    """When each of those nodes was lost."""


class RequestState(NamedTuple):
    request: Request
    terms: Terms
    booking: Booking
    obstacle: Obstacle | None = None
    reason: str = FOUND
    """The reason for `Provisioned=True`, if the booking is whole."""
    is_abandoned: bool = False

    @property
    def has_begun(self) -> bool:
        """Whether pods have come. Kueue evicts those of a request that fails."""
        return self.booking.has_pods or len(self.booking.unused) < self.booking.size


def needs_room(request: Request, terms: Terms, booking: Booking, now: float) -> bool:
    """Whether it is still worth finding room for."""
    if request.is_over or booking.is_over:
        return False
    until = terms.booked_until(request)
    if request.ended_at or (until and now >= until):
        return bool(booking.slots) and not booking.unused  # only for replacements
    if until:
        return True
    return not terms.fault and (now < terms.deadline or booking.has_pods)


def verdict(state: RequestState, nodes: Mapping[str, Node], now: float) -> Status:
    """A change that only notes pods that came or went is put off, so that one write notes many."""
    request, terms, booking = state[:3]
    status = _verdict(state, nodes, now)
    can_wait = request.since(PROVISIONED) and status.conditions == request.conditions and not booking.owes
    return Status.of(request, now) if can_wait and now < terms.record_due(request, booking) else status


def _verdict(state: RequestState, nodes: Mapping[str, Node], now: float) -> Status:
    request, terms, booking = state[:3]
    status = Status.of(request, now)
    until = terms.booked_until(request)
    if request.is_over:
        return status
    if request.ended_at and (ended := request.condition(BOOKING_EXPIRED)):
        return _for_its_job(status.expired(ended.reason, ended.message), state)
    if until and now >= until:
        return _for_its_job(
            status.expired("CapacityReservationTimeExpired", "The booking's time is over"), state
        )
    if until and state.is_abandoned and booking.unused:
        return status.expired("JobStopped", "Its Job has ended, is suspended or was deleted")
    if booking.sets and (until or not booking.roomless):
        return _booked(status, state, nodes)
    return status if until else _waiting(status, state)


def _booked(status: Status, state: RequestState, nodes: Mapping[str, Node]) -> Status:
    booking, obstacle = state.booking, state.obstacle
    loss = ""
    if obstacle and obstacle.reason == PREEMPTED and not state.has_begun:
        return status.failed(obstacle.reason, obstacle.message)
    if lost := len(booking.roomless) + (obstacle.stranded if obstacle else 0):
        if obstacle is None:
            return status  # another worker has just changed the booking, and the request is to be seen again
        loss = f"{lost} of its {booking.size} pods lost their room. Of those, {obstacle.message}"
        if not (state.has_begun or obstacle.stranded):
            return status.failed("FailedToBookCapacity", loss)
    booked = status.provisioned(booking, nodes, state.reason).degraded(
        loss, obstacle.losses if obstacle else {}
    )
    if not booking.unused:
        return _for_its_job(booked.expired("CapacityBookingConsumed", "All its pods have come"), state)
    if sum(map(len, booked.details.values())) > LONGEST_RECORD:
        message = "The booking is too large to store in the status: split the request"
        end = status.expired if state.has_begun else status.failed
        return end("FailedToBookCapacity", message)
    return booked


def _for_its_job(expired: Status, state: RequestState) -> Status:
    """An expired booking goes on while its job has pods, or room kept for their replacements."""
    booking = state.booking._replace(slots=tuple(state.booking.kept))
    if not (booking.running or booking.slots):
        return expired.degraded("") if state.request.ended_at else expired
    status = expired.recording(booking)
    if sum(map(len, status.details.values())) > LONGEST_RECORD:
        return expired
    if state.obstacle:
        return status.degraded(
            f"A replacement pod has no room: {state.obstacle.message}", state.obstacle.losses
        )
    return status if booking.roomless else status.degraded("")


def _waiting(status: Status, state: RequestState) -> Status:
    request, terms, booking, obstacle = state[:4]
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
