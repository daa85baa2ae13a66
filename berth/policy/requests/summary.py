"""A request's state in a word, read from its status."""

from berth.model.base import Part
from berth.model.requests.record import read_record
from berth.model.requests.request import (
    ACCEPTED,
    BOOKING_DEGRADED,
    BOOKING_EXPIRED,
    FAILED,
    PROVISIONED,
    Request,
)
from berth.policy.requests.terms import serves
from berth.settings import Settings

_STATES = {FAILED: "Failed", BOOKING_EXPIRED: "Expired", BOOKING_DEGRADED: "Degraded", PROVISIONED: "Booked"}


class Summary(Part):
    namespace: str
    name: str
    request_class: str
    state: str
    message: str
    pods: int
    slots_used: int | None
    """None without a booking to tell it."""
    next_retry_seconds: int | None
    created: int

    @property
    def is_waiting(self) -> bool:
        return self.state in ("New", "Waiting", "Degraded")


def summarise(settings: Settings, request: Request, timer: float | None = None) -> Summary:
    """`timer` is the seconds until the ledger wakes the request."""
    state, message = _state(settings, request)
    pods, booking = request.pod_count, read_record(request.details)
    used = booking.size - len(booking.slots) if booking and booking.sets and not request.ended_at else None
    return Summary(
        namespace=request.namespace,
        name=request.name,
        request_class=request.class_name,
        state=state,
        message=message,
        pods=pods,
        slots_used=pods if state == "Consumed" else used,
        next_retry_seconds=round(timer) if timer is not None and state in ("Waiting", "Degraded") else None,
        created=request.created,
    )


def _state(settings: Settings, request: Request) -> tuple[str, str]:
    for type, state in _STATES.items():
        if (condition := request.condition(type)) and condition.status == "True":
            return "Consumed" if condition.reason == "CapacityBookingConsumed" else state, condition.message
    if refusal := request.condition(PROVISIONED):
        return "Waiting", refusal.message
    if request.since(ACCEPTED) or serves(settings, request):
        return "New", "It has had no answer yet"
    return "Ignored", "Berth does not serve its class, or its processorInstance"
