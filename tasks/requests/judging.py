"""The judge phase: a request's next status, and when to look at it again."""

import math

from berth.model.requests.booking import Booking
from berth.model.requests.request import ACCEPTED, BOOKING_EXPIRED, FAILED, PROVISIONED, Request
from berth.policy.history import jobs_and_nodes
from berth.policy.requests.decision import Decision
from berth.policy.requests.replacements import is_abandoned, next_looks
from berth.policy.requests.status import Status
from berth.policy.requests.terms import terms_of
from berth.policy.requests.verdict import RequestState
from berth.policy.scale_up.ordering import verdict_with_order
from state.bookings import Recorded
from state.queue import Backoff, Outcome, Park
from tasks.requests.notes import Answer
from tasks.runtime import Runtime


def awaits_acceptance(runtime: Runtime, request: Request) -> bool:
    is_open = not (request.ended_at or request.since(ACCEPTED) or request.since(PROVISIONED))
    return is_open and not terms_of(runtime.settings, request).fault


def with_acceptance(runtime: Runtime, request: Request, now: float) -> Request:
    if not awaits_acceptance(runtime, request):
        return request
    return request.model_copy(update={"conditions": Status.of(request, now).accepted().conditions})


def judge(
    runtime: Runtime, request: Request, booking: Booking, decision: Decision, park: Park | None, now: float
) -> Answer:
    terms, abandoned = terms_of(runtime.settings, request), is_abandoned(runtime.snapshot, booking)
    state = RequestState(request, terms, booking, decision.obstacle, is_abandoned=abandoned)
    status = verdict_with_order(runtime.snapshot, state, decision.order, now)
    answer = Answer(
        status=status._replace(booking=None),
        deletes=request.is_over and now >= (request.ended_at or 0) + runtime.settings.request_retention,
        recorded=_recorded(request, status),
        outcome=_next_look(runtime, state, decision, status, park),
        related=jobs_and_nodes(request.namespace, booking),
    )
    if status.holds(FAILED) and not request.ended_at and request.since(PROVISIONED) and not booking.has_pods:
        if_pods_run = judge(runtime, request, booking._replace(has_pods=True), decision, park, now)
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
        terms.record_due(request, state.booking),
        *next_looks(settings, state.booking, status.now),
    )
    waits = decision.obstacle or not written.since(PROVISIONED)
    return Outcome(
        request.uid,
        park=park,
        backoff=Backoff(settings.request_initial_backoff, settings.request_max_backoff) if waits else None,
        wake_at=min((each for each in times if status.now < each < math.inf), default=None),
    )
