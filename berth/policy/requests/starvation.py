"""When freed room is kept for a waiting request. Periods with kept room and without it alternate."""

from typing import NamedTuple

from berth.model.requests.request import Request
from berth.settings import Settings


class Period(NamedTuple):
    keeps_room: bool
    ends: float


def period_of(settings: Settings, request: Request, now: float) -> Period:
    """It follows from the time and its age alone, so it is the same on every worker and after a rebuild."""
    wait, keep = settings.keep_room_after, settings.keep_room_for
    if not keep:
        return Period(False, float("inf"))
    starves, cycle = request.created + wait, wait + keep
    if now < starves + keep:
        return Period(True, starves + keep) if now >= starves else Period(False, starves)
    # Later periods go by the clock. By their ages, two requests could take turns and keep the room for ever.
    at = max(now, starves + cycle)
    cycle_start = at - at % cycle
    begins = max(cycle_start + wait, starves + cycle)
    return Period(True, cycle_start + cycle) if now >= begins else Period(False, begins)
