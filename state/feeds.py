"""The watchers' end of the streams: who watches each kind, and what it has sent."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import orjson
from redis import OutOfMemoryError

from berth.model.base import Raw, Slim
from berth.model.kinds import KINDS, PODS, Kind, read
from berth.model.pod import fate_of
from berth.text import one_line
from state.store import Store, milliseconds

LONGEST_LAG = 32
MOST_BYTES = 4_000_000
"""A watcher that is so many entries or bytes ahead of ingest waits."""
_CHANGES_AN_ENTRY = 500
_BYTES_AN_ENTRY = 500_000
_QUICK_BYTES = 150_000
_LONGEST_PROBLEM = 500
_LAG_PAUSE = 0.05
_MEMORY_PAUSE = 0.5


Ingest = Callable[[Kind[Slim]], int | None]
"""Takes a step through a kind's stream. None if it has none to take now."""


class Change(NamedTuple):
    """An object's new slim model. With neither a body nor a problem, the object is gone."""

    key: str
    body: str | None = None
    problem: str | None = None
    fate: str | None = None
    """How a pod that is gone ended."""
    version: str | None = None
    """Where a watch resumes after it. It is not stored with the change."""


class Lead(NamedTuple):
    term: int
    wanted: int
    """The number of the list that someone is waiting for."""


class Deposed(Exception):
    """Another watcher has the kind now, or an append's outcome was lost. Start again from the checkpoint."""


def change_of(kind: Kind[Slim], raw: Raw) -> Change:
    """Whatever is wrong with the object, or with the code that reads it, becomes the change's problem."""
    try:
        model, problem = read(kind, raw)
        body = model.encode() if model else None
    except Exception as error:
        body, problem = None, repr(error)
    version = raw["metadata"].get("resourceVersion")
    return Change(kind.key(raw), body, brief(problem) if problem or not body else None, version=version)


def last_change(kind: Kind[Slim], raw: Raw) -> Change:
    """For an object that is gone, or a pod that has ended."""
    fate = fate_of(raw) if kind is PODS else None
    return Change(kind.key(raw), fate=fate, version=raw["metadata"]["resourceVersion"])


def brief(problem: str) -> str:
    """A problem may quote users' text, of any length and with characters that UTF-8 cannot carry."""
    return one_line(problem[:_LONGEST_PROBLEM]) or "unreadable"


def lead(store: Store, owner: str, lease: float) -> dict[str, Lead]:
    """The kinds that this watcher is to watch, for the next `lease` seconds."""
    leads = store.run("lead", owner=owner, kinds=list(KINDS), lease_ms=milliseconds(lease))["leads"]
    return {kind: Lead(int(each["term"]), int(each["wanted"])) for kind, each in dict(leads).items()}


def want_list(store: Store, kind: Kind[Slim], token: int) -> None:
    store.run("want_list", kind=kind.name, token=token)


class Feed:
    """One term's writer of one kind's stream."""

    def __init__(
        self,
        store: Store,
        kind: Kind[Slim],
        term: int,
        stopping: threading.Event | None = None,
        ingest: Ingest | None = None,
    ) -> None:
        """Once `stopping` is set, it raises `Deposed` rather than wait for ingest.

        With `ingest` it applies a watch's small batch itself, if none is ahead. That costs less than a task.
        """
        self._ingest = ingest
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
        """Appends the changes, each entry as one with its checkpoint. It waits while there is no room."""
        *earlier, last = _entries(changes)
        for entry in earlier:
            self._append(entry, version and entry[-1].version, False)
        self._append(last, version, ends_list)
        self.version = version

    def _append(self, changes: Sequence[Change], version: str | None, ends_list: bool) -> None:
        entry = orjson.dumps([each[:4] for each in changes]) if changes or ends_list else b""
        result = self._run(
            "append",
            entry,
            entry=self._last + 1,
            refers_to=[kind.name for kind in self._kind.refers_to],
            ends_list=ends_list,
            version=version,
            longest_lag=LONGEST_LAG,
            most_bytes=MOST_BYTES,
            can_apply=bool(self._ingest and version and len(entry) <= _QUICK_BYTES),
        )
        self._last += bool(entry)
        while result == "yours" and self._ingest and self._ingest(self._kind) is not None:
            pass

    def _run(self, script: str, attachment: bytes = b"", /, **fields: object) -> str:
        while True:
            try:
                reply = self._store.run(script, attachment, kind=self._kind.name, term=self._term, **fields)
            except OutOfMemoryError:  # nothing was written, and giving up would begin a list again and again
                pause = _MEMORY_PAUSE
            else:
                if reply["result"] == "deposed":
                    raise Deposed(self._kind.name)
                if reply["result"] != "full":
                    return str(reply["result"])
                pause = _LAG_PAUSE
            if self.stopping.wait(pause):
                raise Deposed(self._kind.name)


def _entries(changes: Sequence[Change]) -> Iterator[Sequence[Change]]:
    """At least one. An entry is over its bytes only if it is a single change."""
    start = size = 0
    for index, change in enumerate(changes):
        own = len(change.key) + len(change.body or "")
        if index > start and (index - start == _CHANGES_AN_ENTRY or size + own > _BYTES_AN_ENTRY):
            yield changes[start:index]
            start, size = index, 0
        size += own
    yield changes[start:]
