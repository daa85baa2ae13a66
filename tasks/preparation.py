"""Work that must be done between a pod's commit and its Binding, such as binding its volumes."""

from collections.abc import Sequence
from typing import NamedTuple

from berth.kube.api import ApiError
from berth.model.hold import Hold
from tasks.runtime import Runtime


class Wait(NamedTuple):
    """Keep the hold, and ask again after one of the cures or at the latest after so many seconds."""

    cures: frozenset[str]
    seconds: float


class GiveUp(NamedTuple):
    """Undo the preparations, release the hold, and decide the pod again after a backoff."""

    reason: str


Results = dict[str, Wait | GiveUp | ApiError]
"""By hold, for those that may not be bound now."""


class Preparation:
    """Any worker may repeat a step at any time, so each must be safe to repeat."""

    def prepare(self, runtime: Runtime, hold: Hold, now: float) -> Wait | GiveUp | None:
        """None once the pod may be bound. An `ApiError` keeps the hold, and asks again after a backoff."""
        raise NotImplementedError

    def prepare_all(self, runtime: Runtime, holds: Sequence[Hold], now: float) -> Results:
        """Prepares each in turn. A step that can write for several at once defines this instead."""
        results: Results = {}
        for hold in holds:
            try:
                if result := self.prepare(runtime, hold, now):
                    results[hold.id] = result
            except ApiError as error:
                results[hold.id] = error
        return results

    def undo(self, runtime: Runtime, hold: Hold) -> None:
        """Called once the Binding can no longer land, before the hold is released."""
