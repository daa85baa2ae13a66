"""When freed room is kept for a waiting request. Spells with keeping and without it alternate."""

from typing import NamedTuple

from berth.model.requests.request import Request
from berth.settings import Settings


class Spell(NamedTuple):
    keeps: bool
    ends: float


def spell_of(settings: Settings, request: Request, now: float) -> Spell:
    """It follows from the request's age alone, so it is the same on every worker and after a rebuild."""
    wait, keep = settings.keep_room_after, settings.keep_room_for
    if not keep:
        return Spell(False, float("inf"))
    into = max(now - request.created, 0) % (wait + keep)
    return Spell(into >= wait, now - into + (wait if into < wait else wait + keep))
