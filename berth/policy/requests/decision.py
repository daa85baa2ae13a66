"""What planning decides for a request, and what the request then waits for."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from berth.model.hold import Hold
from berth.model.requests.booking import PodSet, Slot, stand_in
from berth.model.requests.order import Order
from berth.model.requests.request import Request
from berth.placement.bookings.booked import announcements
from berth.placement.bookings.damage import hazards
from berth.placement.bookings.displacing import Victim
from berth.placement.bookings.moving import Move
from berth.placement.bookings.pod_sets import SOURCES
from berth.placement.bookings.revising import Draft
from berth.placement.bookings.shortage import Shortage, cures_for
from berth.placement.snapshot import Snapshot
from berth.policy.requests.quota import QUOTA_CURES
from berth.policy.requests.verdict import Obstacle


class Health(StrEnum):
    """Of an announced booking."""

    WHOLE = "whole"
    DEGRADED = "degraded"


class Wait(NamedTuple):
    """The request waits for any of `cures` to be offered after the log `position`."""

    cures: frozenset[str]
    position: int
    is_reviewable: bool = False
    """Whether a review can tell from its templates alone if it would fit."""
    health: Health | None = None
    is_for_quota: bool = False


class Decision(NamedTuple):
    draft: Draft | None = None
    """The slots to add."""
    vacated: Sequence[Slot] = ()
    """Those that they replace."""
    obstacle: Obstacle | None = None
    wait: Wait | None = None
    wake_at: float = math.inf
    keep: Sequence[Hold] = ()
    """The freed room to keep for it."""
    keep_until: float = 0
    order: Order | None = None
    """Its order for nodes, if that is new or has changed."""
    shortage: Shortage | None = None
    """What the obstacle's message was made from, if the request waits for free room or quota."""
    moves: Sequence[Move] = ()
    """In place of a draft, if other bookings' slots must move too."""
    victims: Sequence[Victim] = ()
    """The bookings that it displaces."""
    is_partial: bool = False
    """Whether more is to be planned once the draft is committed."""


def wait_for_quota(snapshot: Snapshot) -> Wait:
    return Wait(QUOTA_CURES, snapshot.position, is_for_quota=True)


def wait_for_room(
    snapshot: Snapshot, request: Request, sets: tuple[PodSet, ...], *, is_reviewable: bool
) -> Wait:
    cures = cures_for(snapshot, request, sets) | {kind.name for kind in SOURCES.values()}
    if snapshot.settings.preempt_bookings:
        cures |= announcements(snapshot)
    return Wait(cures, snapshot.position, is_reviewable)


def watch(
    snapshot: Snapshot, request: Request, sets: tuple[PodSet, ...], health: Health = Health.WHOLE
) -> Wait:
    """For what can harm a booking's slots, and for what can bring a degraded booking room."""
    cures = hazards(snapshot, (stand_in(request, each.shape, "probe") for each in sets))
    if health is Health.DEGRADED:
        cures |= cures_for(snapshot, request, sets)
    return Wait(cures, snapshot.position, health=health)
