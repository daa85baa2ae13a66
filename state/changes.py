"""Keeps a snapshot in step with the ledger, by following the change log."""

from collections.abc import Iterator
from typing import cast

from berth.model.kinds import STORED_KINDS
from berth.placement.snapshot import Snapshot
from state.holds import parse_hold
from state.store import Store

_PAGE = 2000
_LOG_PAGE = 50  # entries, each of up to 100 changes
_BEFORE_EACH_CHANGE = "\x1e"


def catch_up(store: Store, snapshot: Snapshot) -> Snapshot:
    """The snapshot as of now. It is a new one if the log no longer reaches back to the one given."""
    while not _follow(store, snapshot):
        snapshot = _load(store)
    return snapshot


def _follow(store: Store, snapshot: Snapshot) -> bool:
    while True:
        page = store.redis.xrange(store.key("log"), snapshot.position + 1, count=_LOG_PAGE)
        entries = cast(list[tuple[str, dict[str, str]]], page)
        for entry_id, entry in entries:
            changes = entry["changes"].split(_BEFORE_EACH_CHANGE)[1:]
            unseen = int(entry_id.partition("-")[0]) - snapshot.position
            if unseen > len(changes):
                return False
            for change in changes[-unseen:]:
                _apply(snapshot, *change.split("\n", 2))
                snapshot.position += 1
        if len(entries) < _LOG_PAGE:
            return True


def _load(store: Store) -> Snapshot:
    """Scans the ledger while it changes. Replaying the log from before the scan then makes it exact."""
    snapshot = Snapshot()
    snapshot.position = int(store.redis.hget(store.key("marks"), "position") or 0)
    hashes = {"list": "lists"} | {kind: f"objects:{kind}" for kind in STORED_KINDS} | {"hold": "holds"}
    for what, name in hashes.items():
        for key, state in scan(store, name):
            _apply(snapshot, what, key, state)
    return snapshot


def scan(store: Store, name: str) -> Iterator[tuple[str, str]]:
    """One of the ledger's hashes, read a page at a time so as not to block Redis."""
    return cast(Iterator[tuple[str, str]], store.redis.hscan_iter(store.key(name), count=_PAGE))


def _apply(snapshot: Snapshot, what: str, key: str, state: str) -> None:
    if what == "hold" and state:
        snapshot.put_hold(parse_hold(key, state))
    elif what == "hold":
        snapshot.drop_hold(key)
    elif what == "list":
        snapshot.lists[key] = int(state)
    else:
        kind = STORED_KINDS[what]
        snapshot.put_object(kind, key, kind.model.decode(state) if state else None)
