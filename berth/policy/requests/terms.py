"""Which requests Berth answers, and what each one's class and parameters ask for."""

import re
from typing import NamedTuple

from berth.model.requests.booking import Booking
from berth.model.requests.record import MOST_PODS
from berth.model.requests.request import PROVISIONED, Request
from berth.settings import Settings

CHECK_CAPACITY = "check-capacity.autoscaling.x-k8s.io"
ATOMIC_SCALE_UP = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
OWN_CHECK_CAPACITY = "check-capacity.berth"
OWN_ATOMIC_SCALE_UP = "atomic-scale-up.berth"
_ATOMIC = (ATOMIC_SCALE_UP, OWN_ATOMIC_SCALE_UP)
MOST_QUICK_PODS = 2000
_LAST_RECORD_DELAYS = 30


class Terms(NamedTuple):
    retries: bool
    deadline: float
    """When the request fails if it has not been provisioned."""
    booking_seconds: float
    record_delay: float
    retention: float
    fault: str = ""
    """Why it cannot be served at all."""

    def booked_until(self, request: Request) -> float | None:
        provisioned = request.since(PROVISIONED)
        return provisioned + self.booking_seconds if provisioned else None

    def record_due(self, request: Request, booking: Booking) -> float:
        """Until when a write may wait that only notes pods that came or went."""
        delay = self.record_delay
        if (request.workload or booking.jobs - {""}) and not (booking.running or booking.slots):
            # Whoever made the request often deletes it when its job ends, which spares the last write.
            delay = min(delay * _LAST_RECORD_DELAYS, self.retention)
        return booking.unrecorded_since + delay


def serves(settings: Settings, request: Request) -> bool:
    instance, own = request.parameters.get("processorInstance", ""), settings.processor_instance
    if request.class_name in (OWN_CHECK_CAPACITY, OWN_ATOMIC_SCALE_UP):
        return instance == own
    if settings.own_classes_only:
        return False
    # As upstream, the parameter shards only check-capacity, and a named instance orders no nodes.
    if request.class_name == ATOMIC_SCALE_UP:
        return not own
    return request.class_name == CHECK_CAPACITY and instance == own


def is_large(request: Request) -> bool:
    """Even to read such a booking takes too long for the lane of quick decisions."""
    return request.pod_count > MOST_QUICK_PODS


def may_order(settings: Settings, request: Request) -> bool:
    """Whether nodes may be added for it."""
    return settings.provider != "none" and request.class_name in _ATOMIC and not request.since(PROVISIONED)


def terms_of(settings: Settings, request: Request) -> Terms:
    atomic = request.class_name in _ATOMIC
    usual = Terms(
        True,
        request.created + settings.request_expiry,
        settings.booking_duration,
        settings.booking_record_delay,
        settings.request_retention,
    )
    try:
        if min((count for _, count in request.pod_sets), default=0) < 1:
            raise ValueError("it needs pod sets, each of at least one pod")
        if (pods := request.pod_count) > MOST_PODS:
            raise ValueError(f"it asks for {pods:,} pods, and one request may have at most {MOST_PODS:,}")
        valid, booking = _seconds(request, "ValidUntilSeconds"), _seconds(request, "BookingSeconds")
        return usual._replace(
            retries=not _flag(request, "noRetry") or atomic,
            deadline=min(usual.deadline, request.created + valid) if valid else usual.deadline,
            booking_seconds=min(booking, settings.booking_max_duration) if booking else usual.booking_seconds,
        )
    except ValueError as error:
        return usual._replace(fault=str(error))


def _seconds(request: Request, name: str) -> int | None:
    text = request.parameters.get(name)
    if text is not None and not re.fullmatch(r"0*[1-9][0-9]*", text):
        raise ValueError(f"parameter {name} is {text!r}: write a whole number of seconds above 0")
    return int(text) if text else None


def _flag(request: Request, name: str) -> bool:
    text = request.parameters.get(name, "false")
    if text not in ("true", "false"):
        raise ValueError(f"parameter {name} is {text!r}: write true or false")
    return text == "true"
