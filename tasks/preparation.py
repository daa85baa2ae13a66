"""Work that must be done between a pod's commit and its Binding, such as binding its volumes."""

from typing import NamedTuple

from berth.model.hold import Hold
from tasks.runtime import Runtime


class Wait(NamedTuple):
    """Keep the hold, and ask again after one of the cures or at the latest after so many seconds."""

    cures: frozenset[str]
    seconds: float


class GiveUp(NamedTuple):
    """Undo the preparations, release the hold, and decide the pod again after a backoff."""

    reason: str


class Preparation:
    """Any worker may repeat a step at any time, so each must be safe to repeat."""

    def applies(self, hold: Hold) -> bool:
        raise NotImplementedError

    def prepare(self, runtime: Runtime, hold: Hold, now: float) -> Wait | GiveUp | None:
        """None once the pod may be bound. An `ApiError` keeps the hold, and asks again after a backoff."""
        raise NotImplementedError

    def undo(self, runtime: Runtime, hold: Hold) -> None:
        """Called once the Binding can no longer land, before the hold is released."""
