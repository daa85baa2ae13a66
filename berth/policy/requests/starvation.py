"""When freed room is kept for a waiting request. Periods with kept room and without it alternate."""

from typing import NamedTuple

from berth.model.requests.request import Request
from berth.settings import Settings


class Period(NamedTuple):
    keeps_room: bool
    ends: float


def period_of(settings: Settings, request: Request, now: float) -> Period:
    """It follows from the request's age alone, so it is the same on every worker and after a rebuild."""
    wait, keep = settings.keep_room_after, settings.keep_room_for
    if not keep:
        return Period(False, float("inf"))
    into = max(now - request.created, 0) % (wait + keep)
    return Period(into >= wait, now - into + (wait if into < wait else wait + keep))
