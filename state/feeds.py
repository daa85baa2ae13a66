"""The watchers' end of the streams: who watches each kind, and what it has sent."""

import threading
from collections.abc import Sequence
from typing import NamedTuple, cast

import orjson

from berth.model.base import Slim
from berth.model.kinds import KINDS, Kind
from state.store import Store, milliseconds

LONGEST_LAG = 32
"""Entries that a stream may hold. A watcher that is further ahead of ingest waits."""
_FULL_PAUSE = 0.05


class Change(NamedTuple):
    """An object's new slim model. With neither a body nor a problem, the object is gone."""

    key: str
    body: str | None = None
    problem: str | None = None


class Lead(NamedTuple):
    term: int
    wanted: int
    """The number of the list that someone is waiting for."""


class Deposed(Exception):
    """Another watcher has the kind now, or an append's outcome was lost. Start again from the checkpoint."""


def lead(store: Store, owner: str, lease: float) -> dict[str, Lead]:
    """The kinds that this watcher is to watch, for the next `lease` seconds."""
    leads = store.run("lead", owner=owner, kinds=list(KINDS), lease_ms=milliseconds(lease))["leads"]
    return {kind: Lead(int(each["term"]), int(each["wanted"])) for kind, each in dict(leads).items()}


def want_list(store: Store, kind: Kind[Slim], token: int) -> None:
    store.run("want_list", kind=kind.name, token=token)


class Feed:
    """One term's writer of one kind's stream."""

    def __init__(
        self, store: Store, kind: Kind[Slim], term: int, stopping: threading.Event | None = None
    ) -> None:
        """Once `stopping` is set, it raises `Deposed` rather than wait for ingest."""
        self.stopping = stopping or threading.Event()
        self._store = store
        self._kind = kind
        self._term = term
        state = cast(dict[str, str], store.redis.hgetall(store.key(f"feed:{kind.name}")))
        self._last = int(state.get("last", 0))
        self.lists_begun = int(state.get("begun", 0))
        self.version = state.get("version")
        """Where to resume: None if a list is needed, empty if the cluster does not serve the kind."""

    def begin_list(self) -> None:
        self._run("begin_list", list=self.lists_begun + 1)
        self.lists_begun += 1
        self.version = None

    def append(
        self, changes: Sequence[Change], version: str | None = None, *, ends_list: bool = False
    ) -> None:
        """Appends the changes and their checkpoint as one, waiting while ingest is behind."""
        entry = orjson.dumps([tuple(each) for each in changes]) if changes or ends_list else b""
        fields = {
            "entry": self._last + 1,
            "refers_to": [kind.name for kind in self._kind.refers_to],
            "ends_list": ends_list,
            "version": version,
            "longest_lag": LONGEST_LAG,
        }
        while self._run("append", entry, **fields) == "full":
            if self.stopping.wait(_FULL_PAUSE):
                raise Deposed(self._kind.name)
        self._last += bool(entry)
        self.version = version

    def _run(self, script: str, attachment: bytes = b"", /, **fields: object) -> str:
        reply = self._store.run(script, attachment, kind=self._kind.name, term=self._term, **fields)
        if reply["result"] == "deposed":
            raise Deposed(self._kind.name)
        return str(reply["result"])
