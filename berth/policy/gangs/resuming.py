"""Shares out room among the gangs that a lost ledger left partly bound.

That ledger had room for all of them at once, but only it knew where. Planned one by one, the first could
take the only room that suits the second. So one search finds room for all, and each is then planned
around the others' parts.
"""

from collections.abc import Sequence
from itertools import islice

from berth.model.hold import Hold, HoldState
from berth.model.requests.booking import empty_slots, slot_id
from berth.model.requests.request import Request
from berth.placement.bookings.fitting import Fit, fit
from berth.placement.gangs.gang import Gang
from berth.placement.placer import Placer
from berth.policy.gangs.ask import Ask, ask_for
from berth.policy.gangs.mending import without_room
from berth.policy.gangs.planning import Change, is_complete

_ALL = Request(uid="resuming", namespace="", name="resuming")


def shares(placer: Placer, gangs: Sequence[Gang]) -> dict[str, list[Hold]]:
    """By gang, room for the rest of its minimum. It leaves out those that cannot have had any."""
    snapshot, asks = placer.snapshot, {}
    for gang in gangs:
        if gang.placed and not (gang.problem or gang.slots) and (pods := without_room(snapshot, gang)):
            ask = ask_for(snapshot, gang, pods)
            if isinstance(fit(placer, ask.request, ask.sets, ask.slots), Fit):
                asks[gang.key] = ask
    # Failing all, pods that wait come before replacements that may never be created.
    complete = {gang.key: asks[gang.key] for gang in gangs if gang.key in asks and is_complete(gang)}
    return _together(placer, asks) or _together(placer, complete)


def coupled(change: Change) -> Change:
    """Another worker may have shared the room out differently, so its commit must make this one fail."""
    placements, kept = (
        [each._replace(coupled=True) for each in own] for own in (change.placements, change.kept)
    )
    return change._replace(placements=placements, kept=kept)


def _together(placer: Placer, asks: dict[str, Ask]) -> dict[str, list[Hold]]:
    sets = tuple(each._replace(group=f"{key}/{each.group}") for key, ask in asks.items() for each in ask.sets)
    slots = empty_slots(sets, 0)
    if not sets or not isinstance(found := fit(placer, _ALL, sets, slots), Fit):
        return {}
    by_id = {each.hold.id: each.hold._replace(state=HoldState.SLOT) for each in found.placements}
    holds = (by_id[slot_id(_ALL.uid, slot.name)] for slot in slots)
    return {key: list(islice(holds, len(ask.pods))) for key, ask in asks.items()}
