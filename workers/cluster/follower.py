"""One copy of the ledger for all open pages. The first visit loads it, and each answer catches it up."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from berth.placement.snapshot import Snapshot
from berth.policy.overview.line import Waiting, line_of
from berth.policy.overview.shares import Shares
from berth.policy.overview.totals import shares_of
from berth.settings import Settings
from state.changes import catch_up
from state.ledger_settings import with_running_settings
from state.reading import live_ledger
from state.store import Store
from state.waiting import QueueReader

_LINE_SECONDS = 0.5


class Copy:
    """Of one epoch."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self._snapshot = Snapshot(with_running_settings(store, settings))
        self._queues = QueueReader()
        self._line: list[Waiting] = []
        self._line_until = 0.0
        self.following_seconds = 0.0
        """The CPU time spent on catching up, which does not depend on how often that is done."""

    def shares(self) -> Shares:
        return shares_of(self.snapshot())

    def snapshot(self) -> Snapshot:
        began = time.thread_time()
        self._snapshot = catch_up(self.store, self._snapshot)
        self.following_seconds += time.thread_time() - began
        return self._snapshot

    def line(self, snapshot: Snapshot) -> list[Waiting]:
        if time.monotonic() > self._line_until:
            self._line = line_of(snapshot, self._queues.read(self.store))
            self._line_until = time.monotonic() + _LINE_SECONDS
        return self._line


class Follower:
    """For one thread."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._copy: Copy | None = None

    @contextmanager
    def reading(self) -> Iterator[Copy | None]:
        """None if no Berth has used this Redis. Any failure of Redis becomes a `UserError`."""
        assert self._settings.redis_url
        with live_ledger(self._settings.redis_url, self._settings.key_prefix) as store:
            if store is None:
                self._copy = None
            elif self._copy and self._copy.store.epoch == store.epoch:
                self._copy.store = store
            else:
                self._copy = Copy(store, self._settings)
            yield self._copy
