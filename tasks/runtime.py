"""What a process works with. It all belongs to one epoch, so nothing learnt in one is used in the next."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from berth.kube.api import Api
from berth.kube.long_writes import LongWrites
from berth.placement.bookings.placer import BookingPlacer
from berth.placement.snapshot import Snapshot
from berth.settings import Lane, Settings
from state.changes import catch_up
from state.connection import connect
from state.epochs import StaleEpoch
from state.fence import Fence, margin_seconds
from state.ledger_settings import in_force
from state.moves import reader
from state.store import Ring, Store
from tasks.renewal import Renewal
from tasks.time_limits import TimeLimits
from tasks.writer import Writer

T = TypeVar("T")

_BATCH_SECONDS = 0.25


class Runtime:
    def __init__(
        self, settings: Settings, store: Store, api: Api, fence: Fence, writer: Writer | None = None
    ) -> None:
        self.settings = settings
        self.store = store
        self.snapshot = Snapshot(settings)
        self.offered = 0
        """The position up to which this process has told the ledger that freed room was offered."""
        self.limits = TimeLimits()
        self.renewal = Renewal(store, fence, settings.lease_duration)
        self.writer = writer
        """In a process of the write lane."""
        self._api = api
        self._fence = fence

    @property
    def api(self) -> Api:
        """The client, with its right to write brought up to date. Fetch it for each use."""
        self._fence.refresh_if_due()
        return self._api

    def call(self, function: Callable[[], T]) -> T:
        """Runs it on the thread that may use the snapshot."""
        return self.writer.call(function) if self.writer else function()

    def take_counts(self) -> dict[str, int]:
        return self._api.take_counts()

    def catch_up(self) -> Snapshot:
        self.snapshot = catch_up(self.store, self.snapshot)
        return self.snapshot

    def placer(self) -> BookingPlacer:
        """A placer on the snapshot. Each process breaks ties in its own order.

        It does not catch up, or it would see room that has not been offered to the line.
        It leaves the rest of a long batch to the next, so that the first pods and the turn do not wait.
        """
        deadline = time.monotonic() + _BATCH_SECONDS
        seed, read = threading.get_native_id(), reader(self.store)
        return BookingPlacer(self.snapshot, read, seed, lambda: time.monotonic() > deadline)

    def close(self, grace: float = 0) -> None:
        if self.writer:
            self.writer.close(grace)
        self._api.close()


class Runtimes:
    """Keeps a process's runtime, and replaces it when its epoch ends. Make it after any fork."""

    def __init__(self, settings: Settings, ring: Ring, lane: Lane | None = None) -> None:
        assert settings.redis_url, "the caller supplies or starts a Redis"
        self.settings = settings
        self._redis = connect(settings.redis_url, settings.key_prefix)
        self._ring = ring
        self._lane = lane
        self._runtime: Runtime | None = None
        self._lock = threading.Lock()

    @contextmanager
    def runtime(self) -> Iterator[Runtime]:
        """The live epoch's runtime, for one thread at a time."""
        with self._lock:
            if self._runtime and not self._runtime.store.is_live():
                self._discard()
            self._runtime = self._runtime or self._start()
            yield self._runtime

    @contextmanager
    def shared(self) -> Iterator[Runtime]:
        """The runtime, for any number of threads at once. They must leave its snapshot alone."""
        runtime = self._runtime or self._live()
        try:
            yield runtime
        except StaleEpoch:
            self._live()
            raise

    def store(self) -> Store:
        """The live epoch's store, for work that needs no snapshot and so need not wait for one."""
        return Store(self._redis, self.settings.key_prefix, self._ring)

    def close(self, grace: float = 0) -> None:
        """Writes in flight get so many seconds to finish."""
        with self._lock:
            self._discard(grace)
        self._redis.close()

    def _live(self) -> Runtime:
        with self.runtime() as runtime:
            return runtime

    def _start(self) -> Runtime:
        store = self.store()
        settings = in_force(store, self.settings)
        fence = Fence(store, settings.write_timeout)
        if self._lane is not Lane.WRITE:
            return Runtime(settings, store, Api.of(settings, fence.is_open), fence)
        long_writes = LongWrites(fence, settings.write_timeout, margin_seconds(settings))
        return Runtime(settings, store, Api.of(settings, fence.is_open, long_writes), fence, Writer())

    def _discard(self, grace: float = 0) -> None:
        if self._runtime:
            self._runtime.close(grace)
        self._runtime = None
