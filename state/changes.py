"""Keeps a snapshot in step with the ledger, by following the change log.

A change that raises an error is set aside: an object keeps its last good state, and a hold keeps its room.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import orjson
from redis import RedisError

from berth.model.kinds import PODS, STORED_KINDS
from berth.placement.recent import RecentChanges
from berth.placement.snapshot import Snapshot
from berth.settings import Settings
from state.connection import LEDGER_ERRORS
from state.feeds import brief
from state.holds import parse_hold, parse_room_only
from state.store import Store

log = logging.getLogger(__name__)

_FIRST_PAGE, _LONGEST_PAGE, _BYTES_A_PAGE = 50, 2000, 4_000_000
_LOG_PAGE = 25  # entries, which `lib/log.lua` bounds
_BEFORE_EACH_CHANGE = "\x1e"
_HASHES = {"list": "lists"} | {kind: f"objects:{kind}" for kind in STORED_KINDS} | {"hold": "holds"}


class _ShapeGone(Exception):
    """No hold has it any more. So the log goes on to replace the hold that named it."""


class _Shapes:
    """The texts of the holds' shapes. A snapshot that is in step finds each in the log instead."""

    def __init__(self, store: Store) -> None:
        self.gone = 0
        self._store = store
        self._texts: dict[str, str] = {}

    def read_ahead(self) -> None:
        for page in pages(self._store, "shapes"):
            self._texts |= page

    def text_of(self, key: str) -> str:
        if text := self._texts.get(key) or self._store.redis.hget(self._store.key("shapes"), key):
            return str(text)
        self.gone += 1
        raise _ShapeGone


def catch_up(store: Store, snapshot: Snapshot) -> Snapshot:
    """The snapshot as of now. It is a new one if the log no longer reaches back to the one given."""
    while snapshot.set_aside:
        _report(store, PODS.name, *snapshot.set_aside.popitem())
    while not _follow(store, snapshot, _Shapes(store)):
        snapshot = _load(store, snapshot.settings)
        # The scan's notes bear the next position, so no review at this one could answer them.
        snapshot.recent = RecentChanges(known_since=snapshot.position)
    return snapshot


def _follow(store: Store, snapshot: Snapshot, shapes: _Shapes) -> bool:
    while True:
        gone = shapes.gone
        page = store.redis.xrange(store.key("log"), snapshot.position + 1, count=_LOG_PAGE)
        entries = cast(list[tuple[str, dict[str, str]]], page)
        for entry_id, entry in entries:
            changes = entry["changes"].split(_BEFORE_EACH_CHANGE)[1:]
            unseen = int(entry_id.partition("-")[0]) - snapshot.position
            if unseen > len(changes):
                return False
            for change in changes[-unseen:]:
                what, key, state = change.split("\n", 2)
                _apply(store, snapshot, shapes, what, orjson.loads(key), state)
                snapshot.position += 1
        if len(entries) < _LOG_PAGE and shapes.gone == gone:
            return True


def _load(store: Store, settings: Settings) -> Snapshot:
    """Scans the ledger while it changes. Replaying the log from before the scan then makes it exact.

    It replays between pages too, as a busy log may not reach back over a whole scan.
    """
    snapshot = Snapshot(settings)
    snapshot.position = int(store.redis.hget(store.key("marks"), "position") or 0)
    shapes = _Shapes(store)
    for what, name in _HASHES.items():
        if what == "hold":
            shapes.read_ahead()
        for page in pages(store, name):
            for key, state in page.items():
                _apply(store, snapshot, shapes, what, key, state)
            if not _follow(store, snapshot, shapes):
                return snapshot  # the caller meets the same gap
    return snapshot


def pages(store: Store, name: str) -> Iterator[dict[str, str]]:
    """One of the ledger's hashes. Each page is sized by the one before, so as not to block Redis."""
    cursor, count = None, _FIRST_PAGE
    while cursor != 0:
        cursor, page = cast(
            tuple[int, dict[str, str]], store.redis.hscan(store.key(name), cursor or 0, count=count)
        )
        if page:
            yield page
            fitting = _BYTES_A_PAGE * len(page) // sum(map(len, page.values()))
            count = max(min(fitting, 4 * count, _LONGEST_PAGE), 1)


def _apply(store: Store, snapshot: Snapshot, shapes: _Shapes, what: str, key: str, state: str) -> None:
    if what == "list":
        snapshot.lists[key] = int(state)
    elif what == "hold":
        before = snapshot.holds.get(key) or snapshot.nominations.get(key)
        _apply_hold(store, snapshot, shapes, key, state)
        after = snapshot.holds.get(key) or snapshot.nominations.get(key)
        snapshot.recent.note_hold(before, after, snapshot.position + 1)
    else:
        kind = STORED_KINDS[what]
        old = snapshot.objects(kind).get(key)
        snapshot.recent.note_object(kind, key, snapshot.position + 1)
        try:
            snapshot.put_object(kind, key, kind.model.decode(state) if state else None)
        except Exception as error:
            _report(store, what, key, error)
            snapshot.put_object(kind, key, old if state else None)


def _apply_hold(store: Store, snapshot: Snapshot, shapes: _Shapes, key: str, state: str) -> None:
    try:
        if state:
            snapshot.put_hold(parse_hold(key, state, shapes.text_of))
        else:
            snapshot.drop_hold(key)
    except _ShapeGone:
        snapshot.put_hold(parse_room_only(key, state))
    except LEDGER_ERRORS:
        raise
    except Exception as error:
        _report(store, PODS.name, key, error)
        if state:
            snapshot.put_hold(parse_room_only(key, state))


def _report(store: Store, kind: str, key: str, error: Exception) -> None:
    log.error("a snapshot set aside a change to %s %s", kind, key, exc_info=error)
    if not store.only_reads:
        with suppress(RedisError):  # the snapshot must still be put right
            store.run("set_aside", kind=kind, key=key, problem=brief(repr(error)))
