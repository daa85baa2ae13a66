"""Brings a costly gang's plan up to date, since on a busy cluster a new plan would be overtaken again."""

from collections.abc import Callable

from berth.model.requests.booking import slot_hold
from berth.placement.arrays import Mask
from berth.placement.bookings.fitting import Fit, Miss, fit
from berth.placement.bookings.revising import Changes, Draft, revised
from berth.placement.placer import Placement, Placer
from berth.placement.snapshot import Snapshot
from berth.policy.gangs.ask import Ask


class LastPlan:
    """It knows only the ledger's changes, so each plan must be the first of its commit."""

    def __init__(self) -> None:
        self._ask: Ask | None = None
        self._draft = Draft((), ())
        self._changes = Changes()
        self._position = 0
        """Up to which `_changes` is complete."""

    def catch_up(self, snapshot: Snapshot, catch_up: Callable[[], Snapshot]) -> Snapshot:
        if self._ask is None or snapshot.position != self._position:
            self._ask = None
            return catch_up()
        snapshot = self._changes.record(snapshot, catch_up)
        self._position = snapshot.position
        return snapshot

    def fit(self, placer: Placer, ask: Ask, within: Mask | None) -> Fit | Miss:
        snapshot, request = placer.snapshot, ask.request
        is_same = self._ask and (self._ask.request.uid, self._ask.sets) == (request.uid, ask.sets)
        if is_same and (draft := revised(placer, request, self._draft, self._changes, within)):
            coupled = draft.is_coupled(snapshot)
            holds = (slot_hold(request, draft.sets[slot.set].shape, slot) for slot in draft.slots)
            found = Fit(draft.sets, list(draft.slots), [Placement(hold, coupled) for hold in holds])
        elif isinstance(new := fit(placer, request, ask.sets, ask.slots, within), Fit):
            found, draft = new, Draft.of(snapshot, request, *new)
        else:
            return new
        self._ask, self._draft, self._changes, self._position = ask, draft, Changes(), snapshot.position
        return found
