"""Reviews the parked groups for which a cure has come, each by its first member, and wakes as many as fit."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

from berth.placement.time_limit import OverTime
from berth.settings import Lane
from state import queue as queues
from state.connection import LEDGER_ERRORS
from state.queue import EVERYONE, Finding, Group, Item, Park, Queue
from tasks.runtime import Runtime

log = logging.getLogger(__name__)


_SHARE = 0.1  # of one process's time, however many groups are parked and however many cures come
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 30
_LONGEST_REVIEW = 0.2  # well within a review's lease, or other workers would repeat it

Probe = Callable[[Runtime, Item], int | Park]
"""Judges a parked group by its first member: how many are worth waking, or what it waits for now."""


def review(runtime: Runtime, queue: Queue, groups: Sequence[Group], probe: Probe | None) -> int:
    """Gives how many of the groups it had time for. The others stay due, and come first next time."""
    runtime.catch_up()
    started, deadline = time.thread_time(), time.monotonic() + _LONGEST_REVIEW
    findings: dict[str, int | Park | Finding] = {}
    for group in groups:
        findings[group.name] = finding_for(runtime, queue.lane, group, probe, group.first.tenant)
        if time.monotonic() > deadline:
            break
    pause = min((time.thread_time() - started) * (1 / _SHARE - 1), _LONGEST_PAUSE)
    queues.review(runtime.store, queue, findings, pause if pause >= _SHORTEST_PAUSE else 0)
    return len(findings)


def finding_for(
    runtime: Runtime, lane: Lane, group: Group, probe: Probe | None, account: str
) -> int | Park | Finding:
    """`account` is whose credit of time it uses."""
    if not (probe and group.gist):
        return EVERYONE
    try:
        found = runtime.limits.run(lane, account, partial(probe, runtime, group.first))
    except OverTime:
        return Finding.TOO_SLOW if lane is Lane.DECIDE else EVERYONE
    except LEDGER_ERRORS:
        raise
    except Exception:
        log.exception("cannot review %s, so its group is woken", group.first.id)
        return EVERYONE
    # Refused for another reason than before, or no longer alike: every member is to be decided for itself.
    return (
        EVERYONE
        if isinstance(found, Park) and (found.gist, found.group) != (group.gist, group.name)
        else found
    )
