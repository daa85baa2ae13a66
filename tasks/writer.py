"""The write lane's engine. Each item's writes run as a greenlet, so one that waits holds up no other.

Greenlets switch only where they wait for the API server or sleep. Between two such points an attempt has
the snapshot to itself; across one, the snapshot may advance. They have a thread of their own, apart from
the one that sends, because they also block on Redis, and nothing may stall a write that has passed the fence.
"""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Protocol, TypeVar

import greenback
import uvloop

from berth.settings import masked
from state.connection import LEDGER_ERRORS
from state.queue import Batch, Outcome, Queue, Share

log = logging.getLogger(__name__)

T = TypeVar("T")

NAMESPACE_SHARE = 32
"""Items of one queue and namespace that a process writes at a time."""
MOST_IN_FLIGHT = 512
"""Items of one queue. The share shrinks as they add up, which leaves room for a further namespace."""

_GATHER_SECONDS = 0.05  # finished items are settled together, since a script costs more than an item


class Work(Protocol):
    """What the writer needs of one queue's task."""

    def take(self, limit: int, share: Share) -> tuple[Sequence[Batch], bool]:
        """Batches that can be written apart from each other, and whether more are left."""

    def keeping(self, batch: Batch) -> AbstractContextManager[None]: ...

    def attempt(self, batch: Batch) -> list[Outcome]: ...

    def settle(self, outcomes: Sequence[Outcome], taken_at: float) -> None: ...


class Writer:
    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="writer", daemon=True)
        self._thread.start()
        self._flights: dict[Queue, _Flight] = {}

    def call(self, function: Callable[[], T]) -> T:
        """Runs it on the writer's thread, the only one that may touch the snapshot."""

        async def call() -> T:
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def begin(self, queue: Queue, work: Work) -> int:
        """Starts on the queue's items, and goes on until none is left. Gives how many it has started."""
        flight = self._flights.get(queue)
        if flight is None or flight.settling.done():
            flight = self._flights[queue] = _Flight(work)
        return flight.take()

    def close(self, grace: float = 0) -> None:
        """Takes no more items, and gives those in flight so many seconds to finish."""
        asyncio.run_coroutine_threadsafe(self._stop(grace), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self, grace: float) -> None:
        for flight in self._flights.values():
            flight.is_closed = True
        if self._flights:
            await asyncio.wait([each.settling for each in self._flights.values()], timeout=grace)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


class _Flight:
    """The items of one queue that are being written."""

    def __init__(self, work: Work) -> None:
        self.is_closed = False
        self._work = work
        self._busy = Counter[str]()
        self._running: set[asyncio.Task[None]] = set()
        self._ended: list[tuple[Batch, list[Outcome]]] = []
        self._has_more = False
        self._one_has_ended, self._half_have_ended = asyncio.Event(), asyncio.Event()
        self.settling = asyncio.create_task(self._settle_and_take())

    def take(self) -> int:
        free = MOST_IN_FLIGHT - self._busy.total()
        if free <= 0 or self.is_closed:
            self._has_more = True
            return 0
        share = Share(min(NAMESPACE_SHARE, max(free // 8, 1)), dict(self._busy))
        batches, self._has_more = self._work.take(max(free // 4, 1), share)
        for batch in batches:
            self._busy.update(item.tenant for item in batch.items)
            self._running.add(asyncio.create_task(self._write(batch)))
        return sum(len(batch.items) for batch in batches)

    async def _write(self, batch: Batch) -> None:
        outcomes: list[Outcome] = []
        try:
            with (
                suppress(*LEDGER_ERRORS),
                self._work.keeping(batch),
            ):  # the batch goes back when its lease ends
                outcomes = await greenback.with_portal_run_sync(self._work.attempt, batch)
        finally:
            self._running.discard(asyncio.current_task())
            self._ended.append((batch, outcomes))
            self._one_has_ended.set()
            if len(self._ended) >= len(self._running):
                self._half_have_ended.set()

    async def _settle_and_take(self) -> None:
        while self._busy:
            await self._one_has_ended.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_SECONDS):
                    await self._half_have_ended.wait()
            self._one_has_ended.clear()
            self._half_have_ended.clear()
            ended, self._ended = self._ended, []
            self._busy -= Counter(item.tenant for batch, _ in ended for item in batch.items)
            outcomes = [each._replace(owner=batch.owner) for batch, own in ended for each in own]
            try:
                self._work.settle(outcomes, min(batch.now for batch, _ in ended))
                if self._has_more:
                    self.take()
            except LEDGER_ERRORS as error:
                log.warning("writes were interrupted, to be redone: %s", masked(str(error)))
            except Exception:
                log.exception("writes were interrupted, to be redone")
