"""The one line in which pods, requests and gangs get room: by priority, then age, whoever decides them.

Before a worker uses the free room of a snapshot, it does two things:

1. `offer_room`: it reviews the parked groups ahead that could use that room, and wakes those that fit.
2. `may_commit`: it makes sure that nothing ahead is awake. If something is, its own batch goes back.

Workers still decide at the same time. Only their commits are put in order.
"""

import time
from bisect import bisect
from collections.abc import Sequence

from berth.model.kinds import WAITERS
from berth.model.waiter import LAST
from berth.placement.waiters import Waiters
from berth.settings import Lane
from state import ledger, line
from state import queue as queues
from state.queue import EVERYONE, GANG_QUEUE, POD_QUEUE, REQUEST_QUEUE, Batch, Finding, Group, Park, Queue
from tasks import parking
from tasks.gangs import waking as gang_waking
from tasks.requests import waking
from tasks.review import Probe, finding_for
from tasks.runtime import Runtime

_PROBES: dict[str, tuple[Queue, Probe]] = {
    POD_QUEUE.name: (POD_QUEUE, parking.probe),
    REQUEST_QUEUE.name: (REQUEST_QUEUE, waking.probe),
    GANG_QUEUE.name: (GANG_QUEUE, gang_waking.probe),
}
_GROUPS_AT_ONCE = 64
_POLL_SECONDS = 0.002
_SEARCH_WAIT_SECONDS = 2


def offer_room(runtime: Runtime, ranks: Sequence[str] = ()) -> str:
    """Offers the snapshot's free room to the parked groups ahead of the last of these ranks, or to all.

    Gives the rank of the first that is to have its turn. Whatever is behind it must go back in line.
    """
    snapshot, before = runtime.snapshot, ranks[-1] if ranks else LAST
    offer = _Offer(runtime, ranks)
    while hopeful := offer.next_groups(before):
        offer.make(hopeful)
    if offer.first == LAST and runtime.offered < snapshot.position and not has_hopeful(runtime):
        runtime.offered = snapshot.position
        if snapshot.objects(WAITERS):
            line.note_offered(runtime.store, snapshot.position)
    return offer.first


def offer_to_all(runtime: Runtime) -> bool:
    """Offers free room to every parked group, when the worker has no batch. Whether any was woken."""
    runtime.catch_up()
    runtime.offered = 0
    return offer_room(runtime) != LAST


def has_hopeful(runtime: Runtime) -> bool:
    return bool(_hopeful(runtime, 1, LAST))


def _hopeful(runtime: Runtime, most: int, before: str) -> list[str]:
    snapshot = runtime.snapshot
    return snapshot.view(Waiters).hopeful(most, before) if snapshot.objects(WAITERS) else []


def wait_for_those_ahead(runtime: Runtime, batch: Batch) -> line.Ahead:
    """Waits until no batch that began ahead of this one is still being decided."""
    while (ahead := line.look_ahead(runtime.store, batch.owner)).taken < batch.items[0].rank:
        ledger.end_turn(runtime.store, batch.owner)  # they may need it
        time.sleep(_POLL_SECONDS)
    return ahead


def may_commit(runtime: Runtime, batch: Batch, rank: str) -> bool:
    """Whether the snapshot's free room may go to items up to this rank. Call `offer_room` first."""
    if batch.lane is Lane.DECIDE:
        ahead = wait_for_those_ahead(runtime, batch)
        return rank <= min(ahead.active, ahead.taken) and ahead.missed <= runtime.snapshot.position
    # A long search is not thrown away. Those ahead go first, and the commit checks that the room is left.
    deadline = time.monotonic() + _SEARCH_WAIT_SECONDS
    while min(line.look_ahead(runtime.store, batch.owner)[:2]) < rank and time.monotonic() < deadline:
        ledger.end_turn(runtime.store, batch.owner)
        time.sleep(_POLL_SECONDS)
    return True


class _Offer:
    def __init__(self, runtime: Runtime, ranks: Sequence[str]) -> None:
        self.first = LAST
        self._runtime, self._ranks = runtime, ranks
        self._woken = 0
        self._fitting: set[str] = set()

    def next_groups(self, before: str) -> list[str]:
        """A group whose first member has left is listed too early, so one that fits may not be the first."""
        most = _GROUPS_AT_ONCE + len(self._fitting)
        hopeful = _hopeful(self._runtime, most, min(before, self.first))
        return [key for key in hopeful if key not in self._fitting]

    def make(self, keys: list[str]) -> None:
        runtime = self._runtime
        findings: dict[Queue, dict[str, int | Park | Finding]] = {}
        for key, group in zip(keys, line.read_groups(runtime.store, keys), strict=False):
            queue, probe = _PROBES[key.partition("/")[0]]
            found = group and self._review(group, probe)
            if isinstance(found, int):
                self._fitting.add(key)
            else:
                runtime.snapshot.view(Waiters).dismiss(key)
            if group and found:
                findings.setdefault(queue, {})[group.name] = found
            if found == 0:
                break
        for queue, found_in_queue in findings.items():
            queues.review(runtime.store, queue, found_in_queue, pause=None)

    def _review(self, group: Group, probe: Probe) -> int | Park | Finding:
        """0 if it fits now, but those ahead of it may well use the room up."""
        # Each priority has its own time budget for fruitless reviews, so a low one cannot delay a high one.
        account = f"{group.first.tenant}/{group.first.rank[:10]}"
        started = time.thread_time()
        found = finding_for(self._runtime, Lane.DECIDE, group, probe, account)
        if isinstance(found, Park):
            self._runtime.limits.charge(account, time.thread_time() - started)
        if not isinstance(found, int):
            return found
        self.first = min(self.first, group.first.rank)
        if found == EVERYONE:
            return found
        wanted = max(found - self._woken - bisect(self._ranks, group.first.rank), 0)
        self._woken += min(wanted, group.size)
        return wanted
