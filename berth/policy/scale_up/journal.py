"""What a node group remembers of Berth's orders, in an annotation of its own.

A replica count cannot say who raised it. So each resize is first written here as a move, and a group has one
move at a time. Whoever finds a move finishes it, which makes a resize happen once however many try. The
journal outlives both the request and Redis, so an order can always be taken back. docs/scale-up.md has the
format.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Self

from berth.model.base import Part
from berth.model.node_group import Member

_LONGEST_BACKOFF = 6  # times the first


class Receipt(NamedTuple):
    """Names an order that a provider has acted on."""

    namespace: str
    name: str
    uid: str
    order: str

    @property
    def key(self) -> str:
        return "/".join(self)


class Entry(Part):
    nodes: int
    created: int


class Move(Part):
    size: int
    target: int
    order: str
    members: tuple[str, ...] = ()
    """Those that are to go."""


class Journal(Part):
    version: Literal[1] = 1
    orders: dict[str, Entry] = {}
    floor: int = 0
    """The size without these orders. Taking back never goes below it."""
    move: Move | None = None
    failures: int = 0
    backoff: int = 0
    """Until when nothing is ordered."""

    @property
    def receipts(self) -> list[Receipt]:
        return [Receipt(*key.split("/")) for key in self.orders if key.count("/") == 3]

    def ordering(self, key: str, entry: Entry, size: int) -> Self:
        floor = max(size - sum(each.nodes for each in self.orders.values()), 0)
        move = Move(size=size, target=size + entry.nodes, order=key)
        return self.model_copy(update={"orders": self.orders | {key: entry}, "floor": floor, "move": move})

    def moved(self, size: int) -> Self:
        """Ends the move. An order that did not take effect is forgotten, so that it is placed anew."""
        move = self.move
        is_void = move is not None and size < move.target
        orders = {
            key: each for key, each in self.orders.items() if not (is_void and move and key == move.order)
        }
        return self.model_copy(update={"orders": orders, "move": None})

    def closing(self, key: str, size: int, count: int, members: Sequence[str]) -> Self:
        """Forgets an order, and takes back `count` of its nodes."""
        move = Move(size=size, target=size - count, order=key, members=tuple(members)) if count else None
        orders = {each: entry for each, entry in self.orders.items() if each != key}
        floor = self.floor + self.orders[key].nodes - count
        return self.model_copy(update={"orders": orders, "floor": floor, "move": move})

    def failing(self, now: float, first: float) -> Self:
        delay = first * min(2 ** min(self.failures, 8), _LONGEST_BACKOFF)
        return self.model_copy(update={"failures": self.failures + 1, "backoff": int(now + delay) + 1})


def to_take_back(
    most: int, size: int, members: Sequence[Member], retire: Callable[[Sequence[str], int], list[str]]
) -> tuple[int, list[str]]:
    """How many nodes can go, and which members: those that never came, then idle new ones.

    `retire` gives at most so many of these nodes that are new and idle, and keeps them so.
    """
    absent = [each.name for each in members if not each.node][: max(most, 0)]
    unmade = max(min(size - len(members), most - len(absent)), 0)
    by_node = {each.node: each.name for each in members if each.node}
    short = most - len(absent) - unmade
    idle = [by_node[node] for node in retire(list(by_node), short)] if short > 0 else []
    return len(absent) + unmade + len(idle), absent + idle
