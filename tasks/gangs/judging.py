"""Decides one gang on the snapshot. Nothing here changes the ledger."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from berth.model.cures import RELEASED
from berth.model.gangs.orders import WantedSet
from berth.model.hold import Hold
from berth.model.kinds import GROUP_KINDS, JOBS, NODES, UNBOUND_PODS
from berth.placement.bookings.waiting import held_back
from berth.placement.gangs.gang import Gang, awaiting_requests, job_of
from berth.placement.placer import Placer
from berth.placement.snapshot import Snapshot
from berth.policy.gangs import mending, messages
from berth.policy.gangs.ordering import wanted_sets
from berth.policy.gangs.planning import Change, Shortfall, first_for, is_complete, plan, ready
from berth.policy.gangs.preempting import nominations_of, preempt, withdraw
from berth.policy.gangs.revising import LastPlan
from state.gangs import MOST_READ, QUIET_SECONDS, Waiting
from state.queue import Backoff, Outcome, Park
from tasks.gangs.waking import park_of, rest_of
from tasks.preemption import RENEWAL_SECONDS

_FIRST_RETRY_SECONDS = 5
"""Room wakes a gang at once. Retries only bring the counts in its message up to date."""


class Verdict(NamedTuple):
    outcome: Outcome
    summary: str
    change: Change = Change()
    """The rest of the verdict holds only if this is committed."""
    releases: bool = False
    """Whether the pods that still wait go on as ordinary pods."""
    gives_up: Sequence[Hold] = ()
    """Slots for which no replacement is due."""
    is_refused: bool = False
    """It is complete, and has neither room nor victims."""
    message: str = ""
    """For the pods that wait."""
    keep: Sequence[Hold] = ()
    """The freed room to keep for a gang that starves."""
    keep_until: float = 0
    order: Sequence[WantedSet] = ()
    """The pods for which it wants nodes added."""

    @property
    def is_final(self) -> bool:
        """Whether it stands until something changes."""
        return not (self.outcome.again or self.outcome.lane)


def without_search(
    snapshot: Snapshot, gang: Gang, waiting: Waiting, now: float, *, resumes: bool
) -> Verdict | None:
    """None if the gang may have a use for room."""
    if unwanted := mending.unwanted(snapshot, gang, now - snapshot.settings.replacement_wait):
        return Verdict(Outcome(gang.key, again=True), "with kept room freed", gives_up=unwanted)
    if gang.slots or (gang.placed and not gang.is_open and (resumes or waiting.pods)):
        return None
    if nominations_of(snapshot, gang):  # their end needs a commit too
        return None
    return _needing_no_room(snapshot, gang, waiting, now)


def with_search(
    placer: Placer, gang: Gang, waiting: Waiting, now: float, *, resumes: bool, last: LastPlan | None
) -> Verdict:
    """It adds the change to the snapshot, so use it inside `what_if`."""
    snapshot = placer.snapshot
    lost = mending.lost_slots(snapshot, gang) if gang.slots else []
    if not (change := _mended(placer, gang, lost, resumes=resumes)).is_empty:
        return Verdict(Outcome(gang.key, again=True), "mended", change)
    if not (verdict := _needing_no_room(snapshot, gang, waiting, now)):
        verdict = _planned(placer, gang, now, last)
    elif not verdict.releases:
        verdict = verdict._replace(change=withdraw(snapshot, gang))
    if not gang.slots or verdict.change.placements or verdict.releases:
        return verdict
    # Its slots are checked when nodes change, and are freed when their time is over.
    outcome, cures = verdict.outcome, frozenset({NODES.name, RELEASED} if lost else {NODES.name})
    park = outcome.park if outcome.park and outcome.park.wants else Park(gang.key, cures, snapshot.position)
    ends = min(slot.since for slot in gang.slots) + snapshot.settings.replacement_wait
    return verdict._replace(
        outcome=outcome._replace(park=park, wake_at=min(ends, outcome.wake_at or ends), note=None)
    )


def _mended(placer: Placer, gang: Gang, lost: Sequence[Hold], *, resumes: bool) -> Change:
    """One step, after which the gang is decided again."""
    if not (change := mending.replace(placer, gang, lost)).is_empty:
        return change
    if lost:
        return mending.move(placer, gang, lost)
    if resumes and not (gang.slots or gang.problem or is_complete(gang)):
        return mending.restore(placer, gang)
    return change


def _needing_no_room(snapshot: Snapshot, gang: Gang, waiting: Waiting, now: float) -> Verdict | None:
    if not waiting.pods:
        return Verdict(Outcome(gang.key), "with no pod waiting")
    # A consumer joins again once its request is answered.
    if gang.is_open or any(held_back(snapshot, pod) for pod in gang.waiting):
        return Verdict(Outcome(gang.key), "released", releases=True, gives_up=gang.slots)
    if message := messages.objection(snapshot, gang):
        return _awaiting(snapshot, gang, waiting, now, message)
    return None


def _awaiting(snapshot: Snapshot, gang: Gang, waiting: Waiting, now: float, message: str) -> Verdict:
    """Most gangs are complete a moment later, and a write to a pod would only be in its Binding's way."""
    cures = set[str]()
    if not gang.group and (kind := GROUP_KINDS.get(gang.name.source)):
        cures.add(kind.name)  # its CRD may go
    if any((job := job_of(snapshot, pod)) and job.has_successors for pod in gang.waiting[:1]):
        cures.add(JOBS.name)  # the news that this is its last wave may come after its pods
    if awaiting_requests(snapshot, gang):
        cures.add(UNBOUND_PODS.name)  # its message counts them, and they may be deleted
    # Until so many pods wait, one more needs no decision at once: see lib/gangs.lua.
    pods = MOST_READ if gang.problem else 0 if gang.placed else gang.missing.size
    outcome = Outcome(gang.key, park=Park(gang.key, frozenset(cures), snapshot.position), note=str(pods))
    if now < (quiet_at := waiting.stirred + QUIET_SECONDS):
        return Verdict(outcome._replace(wake_at=quiet_at), "incomplete")
    return Verdict(outcome, "incomplete", message=message)


def _order(snapshot: Snapshot, gang: Gang, shortfall: Shortfall) -> list[WantedSet]:
    """Always for the first in line, so that the order does not change with the free room."""
    if not snapshot.settings.scale_up_gangs or shortfall.lacking:
        return []
    return wanted_sets(snapshot, gang, first_for(gang.missing, ready(gang)))


def _planned(placer: Placer, gang: Gang, now: float, last: LastPlan | None) -> Verdict:
    snapshot, found = placer.snapshot, plan(placer, gang, last)
    change = preempt(placer, gang, found) if isinstance(found, Shortfall) else found
    if not isinstance(found, Shortfall) or change.placements:
        return Verdict(
            Outcome(gang.key), "started", change, releases=len(gang.waiting) > len(change.placements)
        )
    backoff = Backoff(_FIRST_RETRY_SECONDS, snapshot.settings.request_max_backoff)
    if nominations_of(snapshot, gang):
        outcome = Outcome(
            gang.key, park=park_of(snapshot, gang, found), backoff=backoff, wake_at=now + RENEWAL_SECONDS
        )
        return Verdict(outcome, "waiting for victims", change, message=messages.awaits_victims(gang))
    park, keep, until = rest_of(snapshot.settings, snapshot, gang, found, now)
    outcome = Outcome(gang.key, park=park, backoff=backoff, wake_at=until if until < math.inf else None)
    message = messages.does_not_fit(snapshot, gang, found)
    return Verdict(
        outcome,
        "waiting",
        change,
        is_refused=True,
        message=message,
        keep=keep,
        keep_until=until,
        order=_order(snapshot, gang, found),
    )
