"""The loops that all tasks run: one applies a kind's events, and one works through a queue.

An item that raises an error holds up no other: it is singled out, and retried after a growing delay.
"""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager

from berth.model.kinds import KINDS
from berth.settings import Lane
from state import queue as queues
from state.connection import LEDGER_ERRORS
from state.ingest import apply_next
from state.queue import EVENT_QUEUE, SHADOW_QUEUE, Backoff, Batch, Item, Outcome, Queue, Share
from tasks.review import Probe, review
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

SLICE_SECONDS = 0.25
"""How long a task keeps taking batches before it lets other bells be answered."""

WRITE_BACKOFF = Backoff(1, 30)
_INGEST_SLICE_SECONDS = 0.05  # then the kind goes behind the others, which share this process
_FAULT_BACKOFF = Backoff(1, 60)
_SHARES_OF_EVENTS = 3

Tally = Counter[str]
Attempt = Callable[[Runtime, Batch, Tally], list[Outcome]]
Together = Callable[[Runtime, Item], Hashable]
"""Gives equal keys to items that write to one object, so that they are attempted in one batch."""


def ingest(runtime: Runtime, kind: str) -> str:
    applied = 0
    deadline = time.monotonic() + _INGEST_SLICE_SECONDS
    while (changes := apply_next(runtime.store, runtime.settings, KINDS[kind])) is not None:
        applied += changes
        if time.monotonic() > deadline:
            runtime.store.ring(f"ingest:{kind}")
            break
    return summary(Tally({f"changes to {kind}": applied}))


def drain(
    runtime: Runtime,
    queue: Queue,
    attempt: Attempt,
    probe: Probe | None = None,
    together: Together = lambda runtime, item: item.id,
    when_idle: Callable[[Runtime], bool] = lambda runtime: False,
) -> str:
    """Attempts batches until the queue is empty or the slice is over. Gives a summary for Flower.

    In the write lane each item is a batch of its own, and the task only starts them.
    `when_idle` runs if there is freed room to offer and no batch, and says whether it woke any item.
    """
    if runtime.settings.shadow and queue is not SHADOW_QUEUE:
        attempt = _discard
    work = _Work(runtime, queue, attempt, probe, together)
    if runtime.writer:
        work.tally["items being written"] = runtime.writer.begin(queue, work)
        return summary(work.tally)
    deadline = time.monotonic() + SLICE_SECONDS
    while time.monotonic() < deadline:
        batches, more = work.take(runtime.settings.batch_size)
        for batch in batches:
            with work.keeping(batch):
                outcomes = work.attempt(batch)
            work.settle([each._replace(owner=batch.owner) for each in outcomes], batch.now)
        if work.fault:
            raise work.fault  # so that Flower shows it
        if not batches and work.has_room_to_offer and when_idle(runtime):
            work.tally["offers of freed room taken up"] += 1
            continue
        if not more and not work.has_put_back and not (batches and work.has_room_to_offer):
            break
    else:
        runtime.store.ring(queue.bell)
    return summary(work.tally)


def summary(tally: Tally) -> str:
    """Each key follows its count. If it has a plural, that is one of its first two words."""
    parts = (
        f"{count} {what}" if count > 1 else "1 " + re.sub(r"^((?:\w+ )??\w+)s\b", r"\1", what)
        for what, count in tally.items()
        if count
    )
    return ", ".join(parts) or "nothing to do"


class _Work:
    def __init__(
        self, runtime: Runtime, queue: Queue, attempt: Attempt, probe: Probe | None, together: Together
    ) -> None:
        self.tally = Tally()
        self.fault: Exception | None = None
        self.has_put_back = self.has_room_to_offer = False
        self._runtime, self._queue = runtime, queue
        self._attempt, self._probe, self._together = attempt, probe, together

    def take(self, limit: int, share: Share | None = None) -> tuple[Sequence[Batch], bool]:
        runtime, queue, lease = self._runtime, self._queue, self._runtime.settings.lease_duration
        self.has_put_back = False
        if share and not share.busy and queue is EVENT_QUEUE:
            # A namespace's Events are one batch, and `send_all` sends only a share of them at a time.
            # So a longer batch saves scripts, and puts no more calls in flight.
            share = share._replace(most=share.most * _SHARES_OF_EVENTS)
        batch = queues.take(runtime.store, queue, limit, lease, review=True, share=share)
        if batch.to_review:
            with self.keeping(batch):
                self.tally["waiting groups rechecked"] += review(runtime, queue, batch.to_review, self._probe)
            batch = queues.take(runtime.store, queue, limit, lease, share=share)
            self.has_put_back = bool(batch.items)  # their groups are to be reviewed again
        self.has_room_to_offer = batch.has_room_to_offer and not (batch.is_behind and not batch.items)
        if not batch.items or queue.lane is not Lane.WRITE:
            return [batch] if batch.items else [], batch.more and bool(batch.items or share)
        runtime.catch_up()
        units: dict[Hashable, list[Item]] = {}
        for item in batch.items:
            units.setdefault(self._together(runtime, item), []).append(item)
        return [batch._replace(items=items) for items in units.values()], batch.more

    def keeping(self, batch: Batch) -> AbstractContextManager[None]:
        return self._runtime.renewal.keeping(self._queue, batch)

    def attempt(self, batch: Batch) -> list[Outcome]:
        """Halves the batch for as long as it raises."""
        try:
            return self._attempt(self._runtime, batch, self.tally)
        except LEDGER_ERRORS:
            raise  # no item's fault, so the batch goes back whole when its lease ends
        except Exception as error:
            self.fault = self.fault or error
            if middle := len(batch.items) // 2:
                halves = (batch.items[:middle], batch.items[middle:])
                return [each for half in halves for each in self.attempt(batch._replace(items=half))]
            log.exception("%s of the queue %s will be retried", batch.items[0].id, self._queue.name)
            return [Outcome(batch.items[0].id, backoff=_FAULT_BACKOFF)]

    def settle(self, outcomes: Sequence[Outcome], taken_at: float) -> None:
        self.has_put_back |= any(
            each.again or each.park or each.lane is self._queue.lane for each in outcomes
        )
        counts = self._runtime.take_counts()
        queues.settle(self._runtime.store, self._queue, "", outcomes, taken_at=taken_at, counts=counts)


def _discard(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    tally["writes skipped in shadow mode"] += len(batch.items)
    return [Outcome(item.id) for item in batch.items]
