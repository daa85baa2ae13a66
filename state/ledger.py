"""Commits to the ledger. They are optimistic: a script rechecks each choice, and the loser chooses again."""

import time
from collections.abc import Sequence

from berth.model.hold import Hold
from berth.placement.placer import Placement
from state.holds import record_of
from state.store import Store, milliseconds

TURN_SECONDS = 2.0
TURN_POLL_SECONDS = 0.003


def commit(store: Store, owner: str, position: int, placements: Sequence[Placement]) -> set[str]:
    """The ids of the holds that were made, of those chosen on a snapshot at `position`. Ends the turn."""
    result = store.run(
        "commit",
        owner=owner,
        position=position,
        coupled=any(each.coupled for each in placements),
        placements=[
            {"id": each.hold.id, "hold": record_of(each.hold), "pod": each.hold.pod.encode()}
            for each in placements
        ],
    )
    return set(result["held"])


def take_turn(store: Store, owner: str) -> None:
    """Waits until nothing else can be placed before the owner's next commit, or until it has waited long."""
    deadline = time.monotonic() + 2 * TURN_SECONDS
    while not store.run("turn", owner=owner, lease_ms=milliseconds(TURN_SECONDS))["granted"]:
        if time.monotonic() > deadline:
            return
        time.sleep(TURN_POLL_SECONDS)


def end_turn(store: Store, owner: str) -> None:
    store.run("turn", owner=owner, lease_ms=0)


def move_version(store: Store, owner: str, hold: Hold, newer: str) -> bool:
    return bool(store.run("rebind", owner=owner, id=hold.id, version=hold.version, newer=newer)["done"])


def release(store: Store, owner: str, hold: Hold) -> bool:
    """Only for a pod that the API server has shown to be gone, or unbound past the hold's version."""
    return bool(store.run("rebind", owner=owner, id=hold.id, version=hold.version)["done"])
