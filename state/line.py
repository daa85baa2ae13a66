"""The ledger's side of the line: who is ahead, and how far freed room has been offered."""

from collections.abc import Sequence
from typing import NamedTuple

from state.queue import Group, group_from
from state.store import Store


class Ahead(NamedTuple):
    active: str
    """The first rank that waits for a worker."""
    taken: str
    """The first rank that another worker is deciding."""
    missed: int
    """A snapshot from before this position may lack a group that could use its free room."""


def look_ahead(store: Store, owner: str) -> Ahead:
    found = store.run("look_ahead", owner=owner)
    return Ahead(found["active"], found["taken"], found["missed"])


def read_groups(store: Store, keys: Sequence[str]) -> list[Group | None]:
    """By the waiters' keys, for as many of the first as one script may read. None for one that is gone."""
    asked = [dict(zip(("queue", "name"), key.split("/", 1), strict=True)) for key in keys]
    found = store.run("read_groups", groups=asked)
    shapes = dict(found["shapes"])
    return [group_from(each, shapes) if each else None for each in found["groups"]]


def note_offered(store: Store, position: int) -> None:
    """No parked group can use the room that was free at this position."""
    store.run("offered", position=position)
