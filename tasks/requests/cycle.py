"""A ProvisioningRequest's whole cycle, from top to bottom.

| Phase   | Lane            | What it does                                                   |
|---------|-----------------|----------------------------------------------------------------|
| resolve | decide / search | Turns the templates into pod sets                              |
| reserve | decide / search | Plans slots, and commits them to the ledger                    |
| judge   | decide / search | Works out the status, and when to look at the request again    |
| publish | write           | Writes that status, at the version that it was worked out from |
| release | any             | Frees the room that the status no longer promises              |

Each phase has a file of its own beside this one. `Accepted` goes out with the first answer. If that takes
long or meets a conflict, it is written on its own.

A request goes from lane to lane as one queue item, with a `Note`. A note only saves work: every cycle can
start over from the request and the ledger as they are, so a worker may die between any two steps.
"""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile

from berth.model.requests.booking import Booking
from berth.model.requests.request import PROVISIONED
from berth.placement.time_limit import OverTime, time_limit
from berth.policy.requests.decision import Decision
from berth.policy.requests.planning import Planner
from berth.policy.requests.telling import to_tell
from berth.policy.requests.terms import is_large, may_order, terms_of
from berth.policy.requests.verdict import Obstacle
from berth.policy.scale_up.ordering import GroupsNeeded
from berth.settings import Lane
from state.bookings import read_bookings
from state.moves import displace, reader
from state.node_groups import load_node_groups
from state.queue import (
    REQUEST_QUEUE,
    REQUEST_WRITE_QUEUE,
    SLOW_REQUEST_QUEUE,
    Batch,
    Item,
    Outcome,
    Park,
)
from tasks.drain import Tally, drain
from tasks.requests import writing
from tasks.requests.bursts import Ask, book_first_fits
from tasks.requests.judging import awaits_acceptance, judge, with_acceptance
from tasks.requests.kept_room import keep_room
from tasks.requests.notes import Note, Step
from tasks.requests.preemptors import is_preemptor, keep_for_preemptor
from tasks.requests.publishing import publish, release, start_over
from tasks.requests.replacing import free_unwanted
from tasks.requests.reserving import Overtaken, Refused, Reservation, Reserved, Unsettled
from tasks.requests.resolving import Resolved, resolve
from tasks.requests.waking import park_for, probe
from tasks.runtime import Runtime
from tasks.scale_up.node_groups import read_node_groups
from tasks.time_limits import LONGEST_SEARCH

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.25
"""After so long, the rest of a batch goes back in line, so that pods and other namespaces get their turn."""
_UNSETTLED_SECONDS = 60
"""A fallback: the ledger wakes a request itself once it has written out a large booking."""
_TOO_COSTLY = (
    f"Berth gave up planning it after {LONGEST_SEARCH} s of CPU: split it, or simplify its constraints"
)
_REFUSED = "Berth found room for it, but the ledger refused each commit. It is tried again"


def answer_requests(runtime: Runtime) -> str:
    return drain(runtime, REQUEST_QUEUE, decide, probe)


def answer_costly_requests(runtime: Runtime) -> str:
    return drain(runtime, SLOW_REQUEST_QUEUE, decide, probe)


def write_requests(runtime: Runtime) -> str:
    return drain(runtime, REQUEST_WRITE_QUEUE, write, together=_shared_call)


def decide(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    """The phases that need the snapshot. They make no API call."""
    outcomes, ready = [], []
    for item in batch.items:
        if is_preemptor(item):
            outcomes.append(keep_for_preemptor(runtime, batch, item))
            continue
        note = Note.of(item)
        if is_large(note.request) and awaits_acceptance(runtime, note.request):
            outcomes.append(note.accepting())  # first, so that it is planned once
        elif is_large(note.request) and batch.lane is Lane.DECIDE:
            outcomes.append(_to_search(runtime, note, batch.now))
        else:
            ready.append((item, note))
    tally["handed on"] += len(outcomes)
    if not ready:
        return outcomes
    bookings = read_bookings(runtime.store, [note.request for _, note in ready])
    runtime.catch_up()
    line = []
    for item, note in ready:
        booking = bookings.get(item.id)
        if booking and (booking := free_unwanted(runtime, note.request, booking, batch.now)):
            line.append(resolve(runtime, item, note, booking, batch.now))
        else:
            outcomes.append(Outcome(item.id, wake_at=batch.now + _UNSETTLED_SECONDS))
    line.sort(key=lambda each: (not each.booking.sets, each.rank))  # what was promised comes first
    deadline = time.monotonic() + _BATCH_SECONDS
    booked, refused_at = None, math.inf
    for number, (each, planner) in enumerate(zip(line, _planners(runtime, line, batch.now), strict=True)):
        if booked is None and not each.booking.sets:
            booked = _reserve_together(runtime, batch, line[number:], deadline)
        outcome = None
        try:
            if booked and (booking := booked.get(each.note.request.uid)):
                outcome = _answer(runtime, batch, each, Reserved(Decision(), booking), tally)
            elif not number or time.monotonic() < deadline:
                outcome = _decide_one(runtime, batch, planner, each._replace(refused_at=refused_at), tally)
        except Overtaken:
            tally["overtaken"] += 1
            deadline = 0  # those behind it go back with it
        outcome = outcome or each.note.to_lane(batch.lane)
        if (park := outcome.park or outcome.meanwhile) and park.wants:
            refused_at = min(refused_at, park.position)
        priority = park.wants.priority if park and park.wants else each.priority
        outcomes.append(outcome._replace(priority=priority, age=each.age))
    return outcomes


def write(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    """The phases that call the API server. They need no snapshot."""
    item, notes = batch.items[0], [Note.decode(each.note) for each in batch.items]
    match notes[0].step:
        case Step.ACCEPT:
            reply = writing.accept(runtime.api, notes[0].request, batch.now)
            tally["accepted"] += reply.ok
            return [start_over(runtime, item, reply, batch.now, tally)]
        case Step.READ_GROUPS:
            read_node_groups(runtime, batch.now)
            tally["readings of the node groups"] += 1
            return [note.to_lane(Lane.SEARCH if note.is_costly else Lane.DECIDE) for note in notes]
        case _:
            return [publish(runtime, item, notes[0], batch.now, tally)]


def _decide_one(runtime: Runtime, batch: Batch, planner: Planner, each: Resolved, tally: Tally) -> Outcome:
    note, request, now = each.note, each.note.request, batch.now
    try:
        reserved = _reserve(runtime, batch, planner, each)
    except OverTime:
        tally["handed on"] += 1
        return _to_search(runtime, note, now)
    except GroupsNeeded:
        tally["handed on"] += 1
        in_line = None
        if not each.booking.sets:  # it keeps its place, and its kept room, while the node groups are read
            waiting = planner.wait_in_line(runtime.snapshot, request, each.sets)
            if not each.age:
                keep_room(runtime, batch.owner, request, waiting.keep, waiting.keep_until - now)
            in_line = _park(runtime, each, waiting)
        if awaits_acceptance(runtime, request):
            return note.accepting()._replace(meanwhile=in_line)
        return note.needing_groups(now, is_costly=batch.lane is Lane.SEARCH)._replace(meanwhile=in_line)
    except Unsettled:
        return Outcome(request.uid, wake_at=now + _UNSETTLED_SECONDS)
    return _answer(runtime, batch, each, reserved, tally)


def _park(runtime: Runtime, each: Resolved, decision: Decision) -> Park | None:
    request, told, alone = each.note.request, each.note.told, bool(decision.keep)
    return decision.wait and park_for(
        runtime.settings, request, each.sets, decision.wait, alone=alone, starves=not each.age, told=told
    )


def _answer(runtime: Runtime, batch: Batch, each: Resolved, reserved: Reserved, tally: Tally) -> Outcome:
    (decision, booking), note, request, now = reserved, each.note, each.note.request, batch.now
    told = decision.shortage and to_tell(runtime.snapshot, decision.shortage, note.told)
    if told and decision.obstacle:
        decision = decision._replace(obstacle=decision.obstacle._replace(message=told.message))
    note = note.model_copy(update={"told": told})
    park = _park(runtime, each._replace(note=note), decision)
    in_line = park if park and park.wants else None
    answer = judge(runtime, with_acceptance(runtime, request, now), booking, decision, park, now)
    ends = answer.status.ends
    keep_room(runtime, batch.owner, request, () if ends else decision.keep, decision.keep_until - now)
    if not ends:
        displace(runtime.store, batch.owner, decision.victims)
    tally["ended" if ends else "booked" if answer.status.holds(PROVISIONED) else "waiting"] += 1
    if decision.obstacle:
        runtime.store.count({"request_misses": 1})
    if answer.deletes or not answer.status.is_in(request):
        return note.publishing(answer)._replace(meanwhile=None if ends else in_line)
    return release(runtime, note, answer)


def _reserve(runtime: Runtime, batch: Batch, planner: Planner, each: Resolved) -> Reserved:
    request = each.note.request
    if not each.sets:
        return Reserved(each.decision, each.booking)
    try:
        with time_limit(LONGEST_SEARCH):
            return Reservation(
                runtime, batch, planner, request, each.booking, each.sets, each.rank, each.refused_at
            ).run()
    except Refused:
        log.warning("request %s: %s", request.title, _REFUSED)
        # An obstacle would fail a booking that has lost room, although there is other room for it.
        refused = None if request.since(PROVISIONED) else Obstacle(_REFUSED, "FailedToCheckCapacity")
        return Reserved(
            Decision(obstacle=refused, wake_at=batch.now + runtime.settings.pod_max_backoff), each.booking
        )
    except OverTime:
        if batch.lane is Lane.DECIDE:
            raise
    obstacle = Obstacle(_TOO_COSTLY, final=not terms_of(runtime.settings, request).retries)
    return Reserved(Decision(obstacle=obstacle), each.booking)


def _reserve_together(
    runtime: Runtime, batch: Batch, line: Sequence[Resolved], deadline: float
) -> dict[str, Booking]:
    """Books several new requests in one commit. Those that it leaves out are reserved one by one."""
    new = takewhile(lambda each: each.booking == Booking(), (each for each in line if each.sets))
    asks = [Ask(each.note.request, each.sets, each.rank) for each in new]
    is_burst = len(asks) > 1 and batch.lane is Lane.DECIDE
    return book_first_fits(runtime, batch, asks, deadline) if is_burst else {}


def _planners(runtime: Runtime, line: Sequence[Resolved], now: float) -> Iterator[Planner]:
    """One for each request. It has the node groups if they were read after that request asked for them."""
    asked = [each.note.needs_groups_since for each in line]
    groups, read_at = load_node_groups(runtime.store) if any(asked) else (None, 0)
    seed, read = threading.get_native_id(), reader(runtime.store)
    without, informed = (Planner(runtime.settings, now, each, seed, read) for each in (None, groups))
    return (informed if since and since <= read_at else without for since in asked)


def _to_search(runtime: Runtime, note: Note, now: float) -> Outcome:
    """The node groups are read first, so that a long plan is not made once without them and once with."""
    if may_order(runtime.settings, note.request) and not (note.request.ended_at or note.needs_groups_since):
        return note.needing_groups(now, is_costly=True)
    return note.to_lane(Lane.SEARCH)


def _shared_call(runtime: Runtime, item: Item) -> str:
    """Requests that wait for the node groups share one reading."""
    return Step.READ_GROUPS if Note.decode(item.note).step is Step.READ_GROUPS else item.id
