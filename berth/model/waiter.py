"""A parked group of pods or requests, as every snapshot knows it: its place in line, and what it lacks."""

from typing import NamedTuple

from berth.model.base import Raw, SlimModel
from berth.model.quantity import Amounts

LAST = "z"
"""Behind every rank. Lua compares in Redis's locale, where punctuation may sort before digits."""

FIRST_PRIORITY = 2**31
"""Above any that a pod can have."""

_PRIORITY_DIGITS = _AGE_DIGITS = 10


def ranked(rank: str, priority: int, age: int) -> str:
    """A rank is digits that sort in the order of the line: priority, creation, and arrival in the ledger."""
    return f"{FIRST_PRIORITY - priority:010}{age:010}{rank[_PRIORITY_DIGITS + _AGE_DIGITS :]}"


def priority_in(rank: str) -> int:
    return FIRST_PRIORITY - int(rank[:_PRIORITY_DIGITS])


class Wants(SlimModel):
    priority: int
    cures: tuple[str, ...]
    """Sorted, so that equal wants have one text."""
    needs: Amounts = {}
    """What one node must have free for it, at least."""
    node: str = ""
    """Where it is nominated. Any change there may help it, since its own room does not show as free."""
    preempts: bool = False
    """Whether it may count on the room of lower priorities."""
    outranks_kept_room: bool = False
    """Whether it may take room that is kept for others of its own priority."""
    is_local: bool = False
    """Whether room that is freed on one node can help it only there."""


class Waiter(NamedTuple):
    """A `Slim` that the ledger's scripts write. Its key is its queue, a slash, and its group."""

    rank: str
    """That of its first member. If that member has left since, the true rank is further back."""
    position: int
    """Of the snapshot that refused it."""
    wants: Wants

    @classmethod
    def cut(cls, raw: Raw) -> "Waiter":
        raise NotImplementedError

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> None:
        return None

    def encode(self) -> str:
        return f"{self.rank}\n{self.position}\n{self.wants.encode()}"

    @classmethod
    def decode(cls, text: str) -> "Waiter":
        rank, position, wants = text.split("\n")
        return cls(rank, int(position), Wants.decode(wants))
