"""When each cure last came, and where room was freed, by log position. What-if changes are not among them."""

from collections.abc import Iterator
from itertools import takewhile

from berth.model.base import Slim
from berth.model.cures import BOUND, PLACED, RELEASED
from berth.model.hold import Hold, HoldState
from berth.model.kinds import NODES, Kind

_MOST_NODES = 100_000


class RecentChanges:
    def __init__(self, known_since: int = 0) -> None:
        self.known_since = known_since
        """Anything may have changed up to this position."""
        self.cured_at: dict[str, int] = {}
        self._freed_at: dict[str, int] = {}
        """By node, oldest first."""

    def freed_since(self, position: int) -> Iterator[tuple[str, int]]:
        return takewhile(lambda each: each[1] > position, reversed(self._freed_at.items()))

    @property
    def last_freed(self) -> int:
        return max(self.known_since, self.cured_at.get(RELEASED, 0), self.cured_at.get(NODES.name, 0))

    def note_object(self, kind: Kind[Slim], key: str, position: int) -> None:
        self.cured_at[kind.name] = position
        if kind is NODES:
            self._note_freed(key, position)

    def _note_freed(self, node: str, position: int) -> None:
        if len(self._freed_at) >= _MOST_NODES:
            self._freed_at, self.known_since = {}, position
        self._freed_at.pop(node, None)
        self._freed_at[node] = position

    def note_hold(self, old: Hold | None, new: Hold | None, position: int) -> None:
        if old and new and old.state is HoldState.BINDING and new.state is HoldState.BOUND:
            self.cured_at[BOUND] = position
        if old and new and _seen_by_rules(old) == _seen_by_rules(new):
            return
        if new:
            self.cured_at[PLACED] = position
        if old:
            self.cured_at[RELEASED] = position
            self._note_freed(old.node, position)


def _seen_by_rules(hold: Hold) -> tuple[object, ...]:
    return hold.node, hold.amounts, hold.pod.shape.key, hold.pod.terminating
