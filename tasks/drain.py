"""Works through a queue: the loop that every queue's task shares."""

import re
import time
from collections import Counter
from collections.abc import Callable

from state import queue as queues
from state.queue import SHADOW_QUEUE, Batch, Group, Item, Outcome, Park, Queue
from tasks.runtime import Runtime

SLICE_SECONDS = 0.5
"""How long a task keeps taking batches before it lets other bells be answered."""
EVERYONE = 2**31
_REVIEW_SHARE = 0.1  # of one worker's time, however many groups are parked and however often they are stirred
_SHORTEST_PAUSE = 0.02

Tally = Counter[str]
Attempt = Callable[[Runtime, Batch, Tally], list[Outcome]]
Probe = Callable[[Runtime, Item], int | Park]
"""Judges a parked group by its first member: how many are worth waking, or what it waits for now."""


def drain(runtime: Runtime, queue: Queue, attempt: Attempt, probe: Probe | None = None) -> str:
    """Attempts batches until the queue is empty or the slice is over. Gives a summary for Flower."""
    store, settings = runtime.store, runtime.settings
    if settings.shadow and queue is not SHADOW_QUEUE:
        attempt = _discard
    tally = Tally()
    deadline = time.monotonic() + SLICE_SECONDS
    while time.monotonic() < deadline:
        batch = queues.take(store, queue, settings.batch_size, settings.lease_duration, review=True)
        if batch.stirred:
            _review(runtime, queue, batch.stirred, probe)
            tally["waiting groups rechecked"] += len(batch.stirred)
            batch = queues.take(store, queue, settings.batch_size, settings.lease_duration)
        if not batch.items:
            break
        outcomes = attempt(runtime, batch, tally)
        queues.settle(store, queue, batch.owner, outcomes, taken_at=batch.now, counts=runtime.take_counts())
    else:
        store.ring(queue.name)
    return summary(tally)


def summary(tally: Tally) -> str:
    """Each key follows its count. If it has a plural, that is one of its first two words."""
    parts = (
        f"{count} {what}" if count > 1 else "1 " + re.sub(r"^((?:\w+ )??\w+)s\b", r"\1", what)
        for what, count in tally.items()
        if count
    )
    return ", ".join(parts) or "nothing to do"


def _discard(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    tally["writes skipped in shadow mode"] += len(batch.items)
    return [Outcome(item.id) for item in batch.items]


def _review(runtime: Runtime, queue: Queue, groups: list[Group], probe: Probe | None) -> None:
    runtime.catch_up()
    started = time.thread_time()
    findings: dict[str, int | Park] = {}
    for group in groups:
        found = probe(runtime, group.first) if probe and group.gist else EVERYONE
        # Refused for another reason than before: every member is to be told.
        findings[group.name] = EVERYONE if isinstance(found, Park) and found.gist != group.gist else found
    pause = (time.thread_time() - started) * (1 / _REVIEW_SHARE - 1)
    queues.review(runtime.store, queue, findings, pause if pause >= _SHORTEST_PAUSE else 0)
