"""Works through a queue: the loop that every queue's task shares.

An item that raises an error holds up no other: it is singled out, and retried after a growing delay.
"""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable

from berth.kube.api import ApiError
from state import queue as queues
from state.connection import LEDGER_ERRORS
from state.queue import SHADOW_QUEUE, Backoff, Batch, Group, Item, Outcome, Park, Queue
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

SLICE_SECONDS = 0.5
"""How long a task keeps taking batches before it lets other bells be answered."""
EVERYONE = 2**31
_REVIEW_SHARE = 0.1  # of one worker's time, however many groups are parked and however often they are stirred
_SHORTEST_PAUSE = 0.02
_LONGEST_REVIEW = 0.2  # well within a review's lease, or other workers would repeat it
_OUTAGES = (ApiError, *LEDGER_ERRORS)  # no item's fault, so the batch goes back whole when its lease ends
_FAULT_BACKOFF = Backoff(1, 60)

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
            tally["waiting groups rechecked"] += _review(runtime, queue, batch.stirred, probe)
            batch = queues.take(store, queue, settings.batch_size, settings.lease_duration)
        if not batch.items:
            break
        if fault := _work(runtime, queue, attempt, batch, tally):
            raise fault  # so that the log and Flower show it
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


def _work(runtime: Runtime, queue: Queue, attempt: Attempt, batch: Batch, tally: Tally) -> Exception | None:
    """Attempts and settles a batch, halving it for as long as it raises. Gives the first error."""
    fault = None
    try:
        outcomes = attempt(runtime, batch, tally)
    except _OUTAGES:
        raise
    except Exception as error:
        if middle := len(batch.items) // 2:
            for half in (batch.items[:middle], batch.items[middle:]):
                _work(runtime, queue, attempt, batch._replace(items=half), tally)
            return error
        log.error("%s of the queue %s will be retried: %r", batch.items[0].id, queue.name, error)
        fault, outcomes = error, [Outcome(batch.items[0].id, backoff=_FAULT_BACKOFF)]
    counts = runtime.take_counts()
    queues.settle(runtime.store, queue, batch.owner, outcomes, taken_at=batch.now, counts=counts)
    return fault


def _discard(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    tally["writes skipped in shadow mode"] += len(batch.items)
    return [Outcome(item.id) for item in batch.items]


def _review(runtime: Runtime, queue: Queue, groups: list[Group], probe: Probe | None) -> int:
    """Gives how many of the groups it had time for."""
    runtime.catch_up()
    started, deadline = time.thread_time(), time.monotonic() + _LONGEST_REVIEW
    findings: dict[str, int | Park] = {}
    for group in groups:
        findings[group.name] = _finding(runtime, group, probe) if probe and group.gist else EVERYONE
        if time.monotonic() > deadline:
            break  # the others stay stirred, and come first next time
    pause = (time.thread_time() - started) * (1 / _REVIEW_SHARE - 1)
    queues.review(runtime.store, queue, findings, pause if pause >= _SHORTEST_PAUSE else 0)
    return len(findings)


def _finding(runtime: Runtime, group: Group, probe: Probe) -> int | Park:
    try:
        found = probe(runtime, group.first)
    except _OUTAGES:
        raise
    except Exception:
        log.exception("cannot review %s, so its group is woken", group.first.id)
        return EVERYONE
    # Refused for another reason than before: every member is to be told.
    return EVERYONE if isinstance(found, Park) and found.gist != group.gist else found
