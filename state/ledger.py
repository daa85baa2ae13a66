"""Commits to the ledger. They are optimistic: a script rechecks each choice, and the loser chooses again."""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from berth.model.hold import Hold
from berth.model.victims import Renomination
from berth.placement.placer import Placement
from state.holds import record_of
from state.store import Store, milliseconds, present

TURN_SECONDS = 2.0
TURN_POLL_SECONDS = 0.003
_OWN_FIELDS = ("node", "version", "digest")


def commit(
    store: Store,
    owner: str,
    position: int,
    placements: Sequence[Placement],
    renominations: Collection[Renomination] = (),
) -> set[str]:
    """The ids of the pods whose choices stood, of those made on a snapshot at `position`. Ends the turn."""
    result = store.run(
        "commit",
        owner=owner,
        position=position,
        coupled=any(each.coupled for each in placements) or any(each.is_new for each in renominations),
        renominations=[*map(fields_of, renominations)],
        shapes=shapes_of(placements),
        runs=runs_of(each.hold for each in placements),
    )
    return {*result["held"], *(each.pod.uid for each in renominations if result["whole"])}


def shapes_of(placements: Iterable[Placement]) -> dict[str, str]:
    return {each.hold.pod.shape.common.key: each.hold.pod.shape.common_text for each in placements}


def runs_of(holds: Iterable[Hold]) -> list[dict[str, Any]]:
    """Groups holds that differ only in node, version and digest, so that the other fields are sent once."""
    runs: list[dict[str, Any]] = []
    for hold in holds:
        record = record_of(hold)
        own = hold.id, hold.pod.encode_own(), *(record.pop(name, False) for name in _OWN_FIELDS)
        if not runs or runs[-1]["shared"] != record:
            runs.append({"shared": record, "placements": []})
        runs[-1]["placements"].append(own)
    return runs


def fields_of(change: Renomination) -> dict[str, object]:
    return present(
        id=change.pod.uid,
        pod=change.pod.encode(),
        hold=change.nomination and record_of(change.nomination),
        displaced=[{"id": pod.uid, "pod": pod.encode()} for pod in change.displaced],
        is_new=change.is_new,
    )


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
