"""Allocations in flight. Kinds come in no common order, so a pod's end may overtake its claim's event."""

from collections.abc import Sequence

from berth.model.claims import AllocationInFlight
from berth.model.hold import Hold
from state.holds import record_of
from state.store import Store


def begin(store: Store, hold: Hold, note: AllocationInFlight) -> bool:
    """Whether the allocation may be written, which it may only while the hold has its devices."""
    takes = record_of(hold)["takes"]
    fields = {"key": note.key, "body": note.encode(), "tenant": hold.pod.namespace}
    return bool(store.run("begin_allocation", b"", hold=hold.id, takes=takes, **fields)["begun"])


def end(store: Store, keys: Sequence[str]) -> None:
    if keys:
        store.run("end_allocations", keys=keys)
