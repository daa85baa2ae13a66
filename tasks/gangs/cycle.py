"""A gang's whole cycle, from top to bottom. It runs in the decide lane or, if costly, in the search lane.

| Phase   | What it does                                                                       |
|---------|------------------------------------------------------------------------------------|
| resolve | Reads the waiting pods, and works out the minimum and how much of it is missing    |
| triage  | Sets aside the gangs that need no room: incomplete, at their minimum, or not valid |
| plan    | Finds room for all that is missing, by the search that books requests              |
| commit  | Gives the members their holds, each gang wholly or not at all, in line order       |
| act     | Releases further members, keeps or frees room, and tells the waiting pods why      |

`judging.py` decides each gang. A member with a hold goes to the write lane, and is bound like any pod. Every
cycle starts from the ledger as it is, so a worker may die between any two phases.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from berth.model.pod import Pod
from berth.model.waiter import LAST, ranked
from berth.placement.bookings.keeping import is_same_room, kept_for
from berth.placement.gangs.gang import Gang, membership_of
from berth.placement.placer import Placer
from berth.placement.time_limit import OverTime
from berth.policy import history
from berth.policy.gangs import messages
from berth.policy.gangs.ask import request_for
from berth.policy.gangs.planning import name_of, ready
from berth.policy.gangs.resuming import coupled
from berth.policy.gangs.revising import LastPlan
from berth.policy.requests.terms import MOST_QUICK_PODS
from berth.settings import Lane
from state import gang_figures, gangs, ledger, standing_back
from state.bookings import give_up
from state.gangs import MOST_READ, Waiting
from state.history import record
from state.queue import GANG_QUEUE, SLOW_GANG_QUEUE, Backoff, Batch, Item, Outcome
from tasks import line
from tasks.drain import Tally, drain
from tasks.gangs.freeing import free_partial_room
from tasks.gangs.judging import Verdict, with_search, without_search
from tasks.gangs.ordering import reason_for, want_nodes
from tasks.gangs.resuming import free_stale_room, set_aside
from tasks.gangs.waking import probe, resolve, starvation
from tasks.refusals import tell_why
from tasks.requests.kept_room import keep_room
from tasks.runtime import Runtime
from tasks.time_limits import LONGEST_SEARCH

_ROUNDS = 3
_BATCH_SECONDS = 0.25
_PODS_A_COMMIT = 1000
_TOO_COSTLY = f"Berth gave up planning it after {LONGEST_SEARCH} s of CPU: simplify its constraints"
_TOO_COSTLY_BACKOFF = Backoff(600, 3600)


def start_gangs(runtime: Runtime) -> str:
    return drain(runtime, GANG_QUEUE, decide, probe)


def start_costly_gangs(runtime: Runtime) -> str:
    return drain(runtime, SLOW_GANG_QUEUE, decide, probe)


class _Case(NamedTuple):
    item: Item
    gang: Gang
    waiting: Waiting
    priority: int
    age: int
    """When its oldest waiting pod was created, or 0 while it starves."""

    @property
    def resumes(self) -> bool:
        """A lost ledger may have promised it the rest of its room, so it comes before the whole line."""
        return bool(self.gang.placed) and gangs.is_resuming(self.item)

    @property
    def rank(self) -> str:
        return self.item.rank if self.resumes else ranked(self.item.rank, self.priority, self.age)


def decide(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    """If another worker's commit gets in first, this one takes the turn and decides again, alone."""
    outcomes: dict[str, Outcome] = {}
    last = LastPlan() if batch.lane is Lane.SEARCH else None
    if any(map(gangs.is_resuming, batch.items)):
        free_stale_room(runtime, batch.now)
    for round_number in range(_ROUNDS):
        if round_number:
            ledger.take_turn(runtime.store, batch.owner)
        items = [item for item in batch.items if item.id not in outcomes]
        cases = _resolve(runtime, batch, items, last)
        too_large = [item.id for item in items if item.id not in cases]
        verdicts = {key: found for key, case in cases.items() if (found := _triage(runtime, batch, case))}
        in_line = [case for key, case in cases.items() if key not in verdicts]
        planned = _plan(runtime, batch, in_line, last)
        done, is_whole = _commit(runtime, batch, cases, planned, has_turn=round_number > 0)

        # After a lost commit the refusals are made again too: they may rest on room that it left.
        verdicts |= planned if is_whole else {key: planned[key] for key in done or ()}
        _act(runtime, batch, [(cases[key].gang, verdict) for key, verdict in verdicts.items()], tally)
        tally["moved to the search lane"] += len(too_large)
        outcomes |= {key: Outcome(key, lane=Lane.SEARCH) for key in too_large}
        outcomes |= {key: _in_its_place(cases[key], each.outcome) for key, each in verdicts.items()}
        if is_whole or done is None:
            break
    left = [case for case in in_line if case.item.id not in outcomes]
    tally["put back in line"] += len(left)
    again = (_in_its_place(case, Outcome(case.item.id, again=True, lane=batch.lane)) for case in left)
    return [*outcomes.values(), *again]


def _in_its_place(case: _Case, outcome: Outcome) -> Outcome:
    """A gang that resumes keeps its rank, and the gate shut, until it is decided."""
    if case.resumes and outcome.lane and not outcome.backoff:
        return outcome
    return outcome._replace(priority=case.priority, age=case.age)


def _resolve(
    runtime: Runtime, batch: Batch, items: Sequence[Item], last: LastPlan | None
) -> dict[str, _Case]:
    """It leaves out the gangs that are too large for the lane."""
    most = MOST_QUICK_PODS if batch.lane is Lane.DECIDE else MOST_READ
    found = gangs.read_waiting(runtime.store, [item.id for item in items], most)
    snapshot = last.catch_up(runtime.snapshot, runtime.catch_up) if last else runtime.catch_up()
    cases = {}
    for item in items:
        if waiting := found.get(item.id):
            gang = resolve(snapshot, item.id, waiting)
            pods = gang.waiting or [slot.pod for slot in gang.slots]
            priority = max((pod.shape.priority for pod in pods), default=0)
            starves = gang.waiting and starvation(runtime.settings, gang, batch.now).keeps_room
            cases[item.id] = _Case(item, gang, waiting, priority, 0 if starves else request_for(gang).created)
    return cases


def _triage(runtime: Runtime, batch: Batch, case: _Case) -> Verdict | None:
    """None for a gang that is to be planned."""
    gang, yielded = case.gang, standing_back.yielded_names(runtime.store, runtime.settings)
    if yielded and any(
        pod.scheduler in yielded for pod in (*gang.waiting, *(each.pod for each in gang.placed))
    ):
        return Verdict(
            Outcome(gang.key, park=standing_back.PARK), "left to kube-scheduler", gives_up=gang.slots
        )
    verdict = without_search(runtime.snapshot, case.gang, case.waiting, batch.now, resumes=case.resumes)
    if not verdict and gangs.is_resuming(case.item) and not case.resumes:
        return Verdict(Outcome(case.item.id, again=True), "put back in line")
    return verdict


def _plan(
    runtime: Runtime, batch: Batch, cases: Sequence[_Case], last: LastPlan | None
) -> dict[str, Verdict]:
    """For the first of the gangs. Each plan rests on those before it."""
    # Should those that resume not all fit, the ones that are tied to a domain have the least choice.
    resuming = sorted((case for case in cases if case.resumes), key=lambda case: not _is_tied(case))
    cases = resuming or sorted(cases, key=lambda case: case.rank)
    ranks = [case.rank for case in cases if not case.resumes]
    first_woken = line.offer_room(runtime, ranks) if ranks else LAST
    snapshot, deadline = runtime.snapshot, time.monotonic() + _BATCH_SECONDS
    placer, verdicts, pods = Placer(snapshot, threading.get_native_id()), dict[str, Verdict](), 0
    with snapshot.what_if():
        shares = set_aside(runtime.store, placer, [case.gang for case in resuming]) if resuming else {}
        for case in cases:
            if case.rank > first_woken or (
                verdicts and (pods >= _PODS_A_COMMIT or time.monotonic() > deadline)
            ):
                break
            for hold in shares.get(case.gang.key, ()):
                snapshot.drop_hold(hold.id)
            verdict = _plan_in_time(runtime, batch, placer, case, last)
            verdicts[case.gang.key] = verdict._replace(change=coupled(verdict.change)) if shares else verdict
            pods += len(verdict.change.placements)
            if last and not verdict.change.is_empty:
                break
            if verdict.keep and not is_same_room(kept_for(snapshot, case.gang.key), verdict.keep):
                break  # those behind it must see that room kept
    return verdicts


def _is_tied(case: _Case) -> bool:
    return bool(membership_of(case.gang.placed[0].pod).topology.required)


def _plan_in_time(
    runtime: Runtime, batch: Batch, placer: Placer, case: _Case, last: LastPlan | None
) -> Verdict:
    gang = case.gang

    def decide_one() -> Verdict:
        with placer.snapshot.atomic():
            return with_search(placer, gang, case.waiting, batch.now, resumes=case.resumes, last=last)

    try:
        return runtime.limits.run(batch.lane, gang.name.namespace, decide_one, len(gang.waiting))
    except OverTime:
        if batch.lane is Lane.DECIDE:
            return Verdict(Outcome(gang.key, lane=Lane.SEARCH), "moved to the search lane")
    outcome = Outcome(gang.key, backoff=_TOO_COSTLY_BACKOFF, lane=Lane.SEARCH)
    return Verdict(outcome, "waiting", message=messages.about(gang, _TOO_COSTLY))


def _commit(
    runtime: Runtime, batch: Batch, cases: dict[str, _Case], planned: dict[str, Verdict], *, has_turn: bool
) -> tuple[set[str] | None, bool]:
    """The gangs whose change was made, or None if others are ahead in line. And whether that is all."""
    changes = {key: each.change for key, each in planned.items() if not each.change.is_empty}
    takers = (cases[key] for key, change in changes.items() if change.takes_free_room)
    ranks = [case.rank for case in takers if not case.resumes]
    is_its_turn = not ranks or line.may_commit(runtime, batch, max(ranks))
    if not (changes and is_its_turn):
        if has_turn:
            ledger.end_turn(runtime.store, batch.owner)
        return (set(), True) if is_its_turn else (None, False)
    done = gangs.commit(runtime.store, batch.owner, runtime.snapshot.position, changes)
    return done, len(done) == len(changes)


def _act(runtime: Runtime, batch: Batch, decided: Sequence[tuple[Gang, Verdict]], tally: Tally) -> None:
    for gang, verdict in decided:
        tally[verdict.summary] += 1
        give_up(runtime.store, gang.key, [name_of(slot.id) for slot in verdict.gives_up])
        if verdict.is_refused:
            free_partial_room(runtime, gang)
        if verdict.is_final and (runtime.snapshot.nominations or verdict.keep):
            seconds = verdict.keep_until - batch.now
            keep_room(runtime, batch.owner, request_for(gang), verdict.keep, seconds, GANG_QUEUE)
    placed = ((gang, [each.hold for each in verdict.change.placements]) for gang, verdict in decided)
    record(runtime.store, [history.of_gang(gang, holds, batch.now) for gang, holds in placed if holds])
    _note_figures(runtime, batch, decided)
    gangs.release(runtime.store, [gang.key for gang, verdict in decided if verdict.releases])
    want_nodes(runtime, {gang.key: verdict.order for gang, verdict in decided if verdict.is_final})
    told = defaultdict[str, list[tuple[Pod, str]]](list)
    for gang, verdict in decided:
        if verdict.message:
            told[reason_for(runtime.settings, verdict.order)] += [
                (pod, verdict.message) for pod in ready(gang)
            ]
    for reason, refused in told.items():
        tell_why(runtime, refused, reason)


def _note_figures(runtime: Runtime, batch: Batch, decided: Sequence[tuple[Gang, Verdict]]) -> None:
    waits, counts = {}, Counter[str]()
    for gang, verdict in decided:
        placed = len(verdict.change.placements)
        waits[gang.key] = None if placed or verdict.releases else gang_figures.wait_of(gang)
        if gang.placed or gang.slots:
            counts["gang_members_replaced"] += placed
        elif placed:
            counts["gangs_started"] += 1
    if waits:
        gang_figures.note(runtime.store, batch.owner, waits, counts)
