"""A ProvisioningRequest's whole cycle, from top to bottom.

| Phase   | Lane            | What it does                                                   |
|---------|-----------------|----------------------------------------------------------------|
| resolve | decide / search | Turns the templates into pod sets                              |
| reserve | decide / search | Plans slots, and commits them to the ledger                    |
| judge   | decide / search | Works out the status, and when to look at the request again    |
| publish | write           | Writes that status, at the version that it was worked out from |
| release | any             | Frees the room that the status no longer promises              |

`Accepted` goes out with the first answer. If that takes long or meets a conflict, it is written on its own.

A request goes from lane to lane as one queue item, with a `Note`. A note only saves work: every cycle can
start over from the request and the ledger as they are, so a worker may die between any two steps.
"""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from berth.kube.api import ApiError, Reply
from berth.model.kinds import REQUESTS, read
from berth.model.requests.admission import Absent
from berth.model.requests.booking import Booking, PodSet
from berth.model.requests.request import ACCEPTED, BOOKING_EXPIRED, FAILED, PROVISIONED, Request
from berth.model.waiter import ranked
from berth.placement.bookings.keeping import priority_of, room_to_keep
from berth.placement.bookings.pod_sets import SOURCES, Unbuildable, pod_sets_of, unseen_source
from berth.placement.time_limit import OverTime, time_limit
from berth.policy.requests.planning import Decision, Planner, Wait, wait_for_room
from berth.policy.requests.replacements import next_looks
from berth.policy.requests.starvation import period_of
from berth.policy.requests.status import Status
from berth.policy.requests.terms import may_order, serves, terms_of
from berth.policy.requests.verdict import Obstacle, RequestState, needs_room
from berth.policy.scale_up.ordering import GroupsNeeded, verdict_with_order
from berth.settings import Lane
from state.bookings import Recorded, read_bookings, release_recorded
from state.node_groups import load_node_groups
from state.queue import (
    REQUEST_QUEUE,
    REQUEST_WRITE_QUEUE,
    SLOW_REQUEST_QUEUE,
    Backoff,
    Batch,
    Item,
    Outcome,
    Park,
)
from tasks.drain import Tally, drain
from tasks.relists import await_list, is_really_gone
from tasks.requests import writing
from tasks.requests.notes import Answer, Note, Step
from tasks.requests.replacing import free_unwanted
from tasks.requests.reserving import (
    Ask,
    Overtaken,
    Reservation,
    Reserved,
    Unsettled,
    book_first_fits,
    is_large,
    keep_room,
)
from tasks.requests.waking import park_for, probe
from tasks.runtime import Runtime
from tasks.scale_up.node_groups import read_node_groups
from tasks.time_limits import LONGEST_SEARCH

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.25
"""After so long, the rest of a batch goes back in line, so that pods and other namespaces get their turn."""
_UNSETTLED_SECONDS = 60
"""A fallback: the ledger wakes a request itself once it has written out a large booking."""
_LATE_EVENT_SECONDS = 5
"""For so long, a new request of Kueue's waits for the events of its Workload and its gated pods."""
_TOO_COSTLY = (
    f"Berth gave up planning it after {LONGEST_SEARCH} s of CPU: split it, or simplify its constraints"
)


def answer_requests(runtime: Runtime) -> str:
    return drain(runtime, REQUEST_QUEUE, decide, probe)


def answer_costly_requests(runtime: Runtime) -> str:
    return drain(runtime, SLOW_REQUEST_QUEUE, decide, probe)


def write_requests(runtime: Runtime) -> str:
    return drain(runtime, REQUEST_WRITE_QUEUE, write, together=_shared_call)


class _Resolved(NamedTuple):
    note: Note
    booking: Booking
    sets: tuple[PodSet, ...] = ()
    """None if there is nothing to find room for."""
    decision: Decision = Decision()
    """The decision so far, which stands if there is nothing to plan."""
    arrival: str = ""
    """Its item's rank."""
    age: int = 0
    """When it was created, or 0 while it starves, which puts it first within its priority."""
    refused_at: float = math.inf
    """The log position at which a request ahead of it in its batch was first refused."""

    @property
    def priority(self) -> int | None:
        return priority_of(self.sets) if self.sets else None

    @property
    def rank(self) -> str:
        return ranked(self.arrival, self.priority or 0, self.age)


def decide(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    """The phases that need the snapshot. They make no API call."""
    outcomes, ready = [], []
    for item in batch.items:
        note = Note.of(item)
        if is_large(note.request) and _awaits_acceptance(runtime, note.request):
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
            line.append(_resolve(runtime, item, note, booking, batch.now))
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
        outcomes.append(outcome._replace(priority=each.priority, age=each.age))
    return outcomes


def write(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    """The phases that call the API server. They need no snapshot."""
    item, notes = batch.items[0], [Note.decode(each.note) for each in batch.items]
    match notes[0].step:
        case Step.ACCEPT:
            reply = writing.accept(runtime.api, notes[0].request, batch.now)
            tally["accepted"] += reply.ok
            return [_start_over(runtime, item, reply, batch.now, tally)]
        case Step.READ_GROUPS:
            read_node_groups(runtime, batch.now)
            tally["readings of the node groups"] += 1
            return [note.to_lane(Lane.SEARCH if note.is_costly else Lane.DECIDE) for note in notes]
        case _:
            return [_publish(runtime, item, notes[0], batch.now, tally)]


def _decide_one(runtime: Runtime, batch: Batch, planner: Planner, each: _Resolved, tally: Tally) -> Outcome:
    note, request, now = each.note, each.note.request, batch.now
    try:
        reserved = _reserve(runtime, batch, planner, each)
    except OverTime:
        tally["handed on"] += 1
        return _to_search(runtime, note, now)
    except GroupsNeeded:
        tally["handed on"] += 1
        in_line = None if each.booking.sets else _keep_place(runtime, batch, each)
        if _awaits_acceptance(runtime, request):
            return note.accepting()._replace(meanwhile=in_line)
        return note.needing_groups(now, is_costly=batch.lane is Lane.SEARCH)._replace(meanwhile=in_line)
    except Unsettled:
        return Outcome(request.uid, wake_at=now + _UNSETTLED_SECONDS)
    return _answer(runtime, batch, each, reserved, tally)


def _keep_place(runtime: Runtime, batch: Batch, each: _Resolved) -> Park:
    """Its place in line, and any room that is kept for it, while the node groups are read."""
    snapshot, request, starves = runtime.snapshot, each.note.request, not each.age
    wait = wait_for_room(snapshot, request, each.sets, is_reviewable=True)
    keep = room_to_keep(snapshot, request, each.sets) if starves else []
    if starves:
        ends = period_of(runtime.settings, request, batch.now).ends
        keep_room(runtime, batch.owner, request, keep, ends - batch.now)
    return park_for(runtime.settings, request, each.sets, wait, alone=bool(keep), starves=starves)


def _answer(runtime: Runtime, batch: Batch, each: _Resolved, reserved: Reserved, tally: Tally) -> Outcome:
    (decision, booking), note, request, now = reserved, each.note, each.note.request, batch.now
    park = decision.wait and park_for(
        runtime.settings, request, each.sets, decision.wait, alone=bool(decision.keep), starves=not each.age
    )
    in_line = park if park and park.wants else None
    answer = _judge(runtime, _accepted(runtime, request, now), booking, decision, park, now)
    ends = answer.status.ends
    keep_room(runtime, batch.owner, request, () if ends else decision.keep, decision.keep_until - now)
    tally["ended" if ends else "booked" if answer.status.holds(PROVISIONED) else "waiting"] += 1
    if decision.obstacle:
        runtime.store.count({"request_misses": 1})
    if answer.deletes or not answer.status.is_in(request):
        return note.publishing(answer)._replace(meanwhile=None if ends else in_line)
    return _release(runtime, answer)


# Accept


def _awaits_acceptance(runtime: Runtime, request: Request) -> bool:
    is_open = not (request.ended_at or request.since(ACCEPTED) or request.since(PROVISIONED))
    return is_open and not terms_of(runtime.settings, request).fault


def _accepted(runtime: Runtime, request: Request, now: float) -> Request:
    if not _awaits_acceptance(runtime, request):
        return request
    return request.model_copy(update={"conditions": Status.of(request, now).accepted().conditions})


# Resolve


def _resolve(runtime: Runtime, item: Item, note: Note, booking: Booking, now: float) -> _Resolved:
    request = note.request
    age = 0 if period_of(runtime.settings, request, now).keeps_room else request.created
    resolved = _Resolved(note, booking, arrival=item.rank, age=age)
    if not needs_room(request, terms_of(runtime.settings, request), booking, now):
        return resolved
    patience = 0 if booking.sets else request.created + _LATE_EVENT_SECONDS
    if now < patience and (kind := unseen_source(runtime.snapshot, request)):
        wait = Wait(frozenset({kind.name}), runtime.snapshot.position)
        return resolved._replace(decision=Decision(wait=wait, wake_at=patience))
    try:
        return resolved._replace(sets=booking.sets or pod_sets_of(runtime.snapshot, request))
    except Unbuildable as error:
        return resolved._replace(
            decision=Decision(obstacle=Obstacle(str(error), "FailedToCreatePods", final=True))
        )
    except Absent as absent:
        return resolved._replace(decision=_wait_for(runtime, item, request, absent, now))


def _wait_for(runtime: Runtime, item: Item, request: Request, absent: Absent, now: float) -> Decision:
    kind = SOURCES[absent.kind]
    wait = Wait(frozenset({kind.name}), runtime.snapshot.position)
    if not is_really_gone(runtime, item, kind):
        await_list(runtime, item, kind)
        return Decision(wait=wait)
    until = request.created + runtime.settings.template_wait
    if now < until:
        obstacle = Obstacle(f"{absent}; waiting for it", "FailedToCheckCapacity")
    else:
        obstacle = Obstacle(str(absent), "FailedToCreatePods", final=True)
    return Decision(obstacle=obstacle, wait=wait, wake_at=until)


# Reserve


def _reserve(runtime: Runtime, batch: Batch, planner: Planner, each: _Resolved) -> Reserved:
    request = each.note.request
    if not each.sets:
        return Reserved(each.decision, each.booking)
    try:
        with time_limit(LONGEST_SEARCH):
            return Reservation(
                runtime, batch, planner, request, each.booking, each.sets, each.rank, each.refused_at
            ).run()
    except OverTime:
        if batch.lane is Lane.DECIDE:
            raise
    obstacle = Obstacle(_TOO_COSTLY, final=not terms_of(runtime.settings, request).retries)
    return Reserved(Decision(obstacle=obstacle), each.booking)


def _reserve_together(
    runtime: Runtime, batch: Batch, line: Sequence[_Resolved], deadline: float
) -> dict[str, Booking]:
    """Books several new requests in one commit. Those that it leaves out are reserved one by one."""
    new = takewhile(lambda each: each.booking == Booking(), (each for each in line if each.sets))
    asks = [Ask(each.note.request, each.sets, each.rank) for each in new]
    is_burst = len(asks) > 1 and batch.lane is Lane.DECIDE
    return book_first_fits(runtime, batch, asks, deadline) if is_burst else {}


def _planners(runtime: Runtime, line: Sequence[_Resolved], now: float) -> Iterator[Planner]:
    """One for each request. It has the node groups if they were read after that request asked for them."""
    asked = [each.note.needs_groups_since for each in line]
    groups, read_at = load_node_groups(runtime.store) if any(asked) else (None, 0)
    seed = threading.get_native_id()
    without, informed = (Planner(runtime.settings, now, each, seed) for each in (None, groups))
    return (informed if since and since <= read_at else without for since in asked)


def _to_search(runtime: Runtime, note: Note, now: float) -> Outcome:
    """The node groups are read first, so that a long plan is not made once without them and once with."""
    if may_order(runtime.settings, note.request) and not (note.request.ended_at or note.needs_groups_since):
        return note.needing_groups(now, is_costly=True)
    return note.to_lane(Lane.SEARCH)


def _shared_call(runtime: Runtime, item: Item) -> str:
    """Requests that wait for the node groups share one reading."""
    return Step.READ_GROUPS if Note.decode(item.note).step is Step.READ_GROUPS else item.id


# Judge


def _judge(
    runtime: Runtime, request: Request, booking: Booking, decision: Decision, park: Park | None, now: float
) -> Answer:
    state = RequestState(request, terms_of(runtime.settings, request), booking, decision.obstacle)
    status = verdict_with_order(runtime.snapshot, state, decision.order, now)
    answer = Answer(
        status=status._replace(booking=None),
        deletes=request.is_over and now >= (request.ended_at or 0) + runtime.settings.request_retention,
        recorded=_recorded(request, status),
        outcome=_next_look(runtime, state, decision, status, park),
    )
    if status.holds(FAILED) and not request.ended_at and request.since(PROVISIONED) and not booking.has_pods:
        if_pods_run = _judge(runtime, request, booking._replace(has_pods=True), decision, park, now)
        return answer.model_copy(update={"if_pods_run": if_pods_run})
    return answer


def _recorded(request: Request, status: Status) -> Recorded | None:
    if status.ends:
        return Recorded(request.uid, 0, ended=True)
    booking = status.booking
    if not booking or (booking.revision == 1 and booking.sets and len(booking.slots) == booking.size):
        return None  # a booking that is as it was made has given nothing up
    return Recorded(
        request.uid, booking.revision, closed=not booking.sets, lapsed=status.holds(BOOKING_EXPIRED)
    )


def _next_look(
    runtime: Runtime, state: RequestState, decision: Decision, status: Status, park: Park | None
) -> Outcome:
    settings, request, terms = runtime.settings, state.request, state.terms
    written = request.model_copy(update={"conditions": status.conditions})
    if written.ended_at and status.ends:
        due = written.ended_at + settings.request_retention
        return Outcome(request.uid, wake_at=due if due > status.now or not request.is_over else None)
    times = (
        terms.booked_until(written) or terms.deadline,
        decision.wake_at,
        *next_looks(settings, state.booking, status.now),
    )
    waits = decision.obstacle or not written.since(PROVISIONED)
    return Outcome(
        request.uid,
        park=park,
        backoff=Backoff(settings.request_initial_backoff, settings.request_max_backoff) if waits else None,
        wake_at=min((each for each in times if status.now < each < math.inf), default=None),
    )


# Publish


def _publish(runtime: Runtime, item: Item, note: Note, now: float, tally: Tally) -> Outcome:
    request, answer = note.request, note.answer
    assert answer
    if answer.if_pods_run and _may_have_running_pods(runtime, request):
        answer = answer.if_pods_run
    if answer.deletes or not answer.status.is_in(request):
        call = writing.deletion(request) if answer.deletes else writing.status_write(request, answer.status)
        reply = runtime.api.send(call)
        if reply.status == 409:
            tally["read again"] += 1
            return _start_over(runtime, item, runtime.api.send(writing.reading(request)), now, tally)
        if not reply.ok:
            return _put_off(runtime, request, reply, now, tally)
        tally["answers written"] += 1
    return _release(runtime, answer)


def _may_have_running_pods(runtime: Runtime, request: Request) -> bool:
    try:
        return writing.has_running_pods(runtime.api, request)
    except ApiError:
        return True


def _start_over(runtime: Runtime, item: Item, reply: Reply, now: float, tally: Tally) -> Outcome:
    """Has the request in the reply decided, unless it is gone, replaced or no longer Berth's."""
    queued = Request.decode(item.body)
    found = read(REQUESTS, reply.json())[0] if reply.ok else None
    if found and found.uid == item.id and not found.terminating and serves(runtime.settings, found):
        note = Note(request=found, queued_version=queued.version)
        return note.accepting() if _awaits_acceptance(runtime, found) else note.to_lane(Lane.DECIDE)
    return _put_off(runtime, queued, reply, now, tally)  # if it is gone, its own event is about to say so


def _put_off(runtime: Runtime, request: Request, reply: Reply, now: float, tally: Tally) -> Outcome:
    """The request keeps its room meanwhile, since a write that got no answer may have landed."""
    if not reply.ok and reply.status not in (404, 409):
        log.warning("request %s is to be answered later: %s", request.title, reply.message)
        tally["to be retried"] += 1
    first, longest = runtime.settings.pod_initial_backoff, runtime.settings.pod_max_backoff
    return Outcome(request.uid, backoff=Backoff(first, longest), wake_at=now + longest)


# Release


def _release(runtime: Runtime, answer: Answer) -> Outcome:
    """Only for an answer that the API server is known to have."""
    if answer.recorded:
        release_recorded(runtime.store, [answer.recorded])
    return answer.outcome
