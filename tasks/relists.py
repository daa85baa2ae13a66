"""Tells an object that is gone from one whose event is only late, at the cost of at most one shared list."""

from berth.model.base import Slim
from berth.model.kinds import Kind
from state.feeds import want_list
from state.queue import Item, Park
from tasks.runtime import Runtime


def is_really_gone(runtime: Runtime, item: Item, kind: Kind[Slim]) -> bool:
    """For an object that the snapshot lacks: whether it covers a list begun after the item's event."""
    return runtime.snapshot.lists.get(kind.name, 0) > item.tokens.get(kind.name, 0)


def await_list(runtime: Runtime, item: Item, kind: Kind[Slim]) -> Park:
    """Asks for such a list. The object's arrival or the list's end wakes the item."""
    want_list(runtime.store, kind, item.tokens.get(kind.name, 0))
    return Park(f"relist/{kind.name}", frozenset({kind.name}), runtime.snapshot.position)
