"""PreBind plugins: what must be written between a pod's commit and its Binding, such as for its volumes."""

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
    """Undo what was written, release the hold, and decide the pod again after a backoff."""

    reason: str


Results = dict[str, Wait | GiveUp | ApiError]
"""By hold, for those that may not be bound now."""


class PreBindPlugin:
    """Any worker may repeat a call at any time, so each must be safe to repeat."""

    def pre_bind(self, runtime: Runtime, hold: Hold, now: float) -> Wait | GiveUp | None:
        """None once the pod may be bound. An `ApiError` keeps the hold, and asks again after a backoff."""
        raise NotImplementedError

    def pre_bind_all(self, runtime: Runtime, holds: Sequence[Hold], now: float) -> Results:
        """Takes each in turn. A plugin that can write for several at once defines this instead."""
        results: Results = {}
        for hold in holds:
            try:
                if result := self.pre_bind(runtime, hold, now):
                    results[hold.id] = result
            except ApiError as error:
                results[hold.id] = error
        return results

    def unreserve(self, runtime: Runtime, hold: Hold) -> None:
        """Called once the Binding can no longer land, before the hold is released."""
