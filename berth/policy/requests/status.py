"""What a request's status is to say, with Cluster Autoscaler's conditions and reasons.

Conditions are never removed, `Provisioned=True` is never taken back, and other controllers' are kept.
"""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import NamedTuple, Self

from berth.model.base import timestamp
from berth.model.node import Node, Taint
from berth.model.requests.booking import Booking
from berth.model.requests.record import write_record
from berth.model.requests.request import (
    ACCEPTED,
    BOOKING_DEGRADED,
    BOOKING_EXPIRED,
    DETAIL_PREFIX,
    FAILED,
    PROVISIONED,
    RECORD,
    Condition,
    Request,
)

FENCE = Taint(key="berth/managed", effect="NoSchedule")
GUARANTEE = f"{DETAIL_PREFIX}guarantee"
DOMAIN = f"{DETAIL_PREFIX}domain"
LOST = f"{DETAIL_PREFIX}lost"

FOUND = "CapacityIsFound"
NOT_FOUND = "CapacityIsNotFound"
PREEMPTED = "Preempted"
_LONGEST_MESSAGE = 4096
_MOST_LOSSES = 100
_BOOKING_DETAILS = (RECORD, GUARANTEE, DOMAIN, LOST)


class Status(NamedTuple):
    conditions: tuple[Condition, ...]
    details: Mapping[str, str]
    now: float
    booking: Booking | None = None
    """The booking that it was made to record."""

    @classmethod
    def of(cls, request: Request, now: float) -> Self:
        return cls(request.conditions, request.details, now)

    def is_in(self, request: Request) -> bool:
        return (self.conditions, self.details) == (request.conditions, request.details)

    def holds(self, type: str) -> bool:
        return any(each.type == type and each.status == "True" for each in self.conditions)

    @property
    def ends(self) -> bool:
        return self.holds(FAILED) or (self.holds(BOOKING_EXPIRED) and RECORD not in self.details)

    def saying(self, type: str, holds: bool, reason: str, message: str) -> Self:
        old = next((each for each in self.conditions if each.type == type), None)
        status, time = str(holds), timestamp(self.now)
        new = Condition(
            type=type,
            status=status,
            reason=reason,
            message=message[:_LONGEST_MESSAGE],
            last_transition_time=old.last_transition_time if old and old.status == status else time,
        )
        kept = tuple(new if each is old else each for each in self.conditions)
        return self._replace(conditions=kept if old else (*kept, new))

    def accepted(self) -> Self:
        return self.saying(ACCEPTED, True, ACCEPTED, "Berth has taken up the request")

    def refused(self, message: str, reason: str = NOT_FOUND) -> Self:
        return self.saying(PROVISIONED, False, reason, message)

    def failed(self, reason: str, message: str) -> Self:
        return self.saying(FAILED, True, reason, message)._replace(details=self._other_details())

    def expired(self, reason: str, message: str) -> Self:
        return self.saying(BOOKING_EXPIRED, True, reason, message)._replace(details=self._other_details())

    def recording(self, booking: Booking) -> Self:
        return self._replace(details=self._other_details() | write_record(booking), booking=booking)

    def provisioned(self, booking: Booking, nodes: Mapping[str, Node], reason: str = FOUND) -> Self:
        """Announces the booking together with its record, or brings that record up to date."""
        booked = {slot.node for slot in booking.slots if slot.node}
        enforced = all(name in nodes and is_fenced(nodes[name]) for name in booked)
        guarantee = "enforced" if enforced else "advisory"
        domains = {
            f"{DOMAIN}.{index}": each.domain
            for index, each in enumerate(booking.sets)
            if each.domain is not None
        }
        status = self.recording(booking)
        details = {GUARANTEE: guarantee, **domains} if booked else domains
        status = status._replace(details={**status.details, **details})
        meaning = "only Berth places pods there" if enforced else "other schedulers can still take the room"
        pods = f"{booking.size} pod{'' if booking.size == 1 else 's'}"
        first = next(
            (each for each in self.conditions if each.type == PROVISIONED and each.status == "True"), None
        )
        message = f"Room for {pods} is booked. The booking is {guarantee}: {meaning}."
        message = message if booked else f"Room for {pods} was booked."
        return status.saying(PROVISIONED, True, first.reason if first else reason, message)

    def degraded(self, message: str, losses: Mapping[str, int] = {}) -> Self:
        """With no message, the booking is whole. `losses` are as `losses_in` gives them."""
        if message:
            first = sorted((since, node) for node, since in losses.items())[:_MOST_LOSSES]
            lost = {LOST: ",".join(f"{node}={since}" for since, node in first)} if first else {}
            return self.saying(BOOKING_DEGRADED, True, NOT_FOUND, message)._replace(
                details={**self.details, **lost}
            )
        if self.holds(BOOKING_DEGRADED):
            return self.saying(BOOKING_DEGRADED, False, FOUND, "Every pod still to come has room again")
        return self

    def _other_details(self) -> dict[str, str]:
        return {key: value for key, value in self.details.items() if not key.startswith(_BOOKING_DETAILS)}


def losses_in(request: Request, nodes: Collection[str], now: float) -> dict[str, int]:
    """When the booking lost its room on each of these nodes, so that each loss has its own grace."""
    known = {node: int(since) for node, since in re.findall(r"([^,]+)=(\d+)", request.details.get(LOST, ""))}
    others = max(known.values()) if len(known) >= _MOST_LOSSES else int(now)
    return {node: known.get(node, others) for node in nodes}


def clock_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%H:%M UTC")


def is_fenced(node: Node) -> bool:
    return any((taint.key, taint.effect) == (FENCE.key, FENCE.effect) for taint in node.taints)
