"""The publish and release phases: a status is written, and only then is the room that it gave up freed."""

import logging

from berth.kube.api import ApiError, Reply
from berth.model.kinds import REQUESTS, read
from berth.model.requests.request import Request
from berth.policy import history
from berth.policy.requests.terms import serves
from berth.settings import Lane
from state.bookings import release_recorded
from state.history import record
from state.queue import Backoff, Item, Outcome
from tasks.drain import Tally
from tasks.requests import writing
from tasks.requests.judging import awaits_acceptance
from tasks.requests.notes import Answer, Note
from tasks.runtime import Runtime

log = logging.getLogger(__name__)


def publish(runtime: Runtime, item: Item, note: Note, now: float, tally: Tally) -> Outcome:
    request, answer = note.request, note.answer
    assert answer
    if answer.if_pods_run and _may_have_running_pods(runtime, request):
        answer = answer.if_pods_run
    if answer.deletes or not answer.status.is_in(request):
        call = writing.deletion(request) if answer.deletes else writing.status_write(request, answer.status)
        reply = runtime.api.send(call)
        if reply.status == 409:
            tally["read again"] += 1
            return start_over(runtime, item, runtime.api.send(writing.reading(request)), now, tally)
        if not reply.ok:
            return _put_off(runtime, request, reply, now, tally)
        tally["answers written"] += 1
    return release(runtime, note, answer)


def _may_have_running_pods(runtime: Runtime, request: Request) -> bool:
    try:
        return writing.has_running_pods(runtime.api, request)
    except ApiError:
        return True


def start_over(runtime: Runtime, item: Item, reply: Reply, now: float, tally: Tally) -> Outcome:
    """Has the request in the reply decided, unless it is gone, replaced or no longer Berth's."""
    queued = Request.decode(item.body)
    found = read(REQUESTS, reply.json())[0] if reply.ok else None
    if found and found.uid == item.id and not found.terminating and serves(runtime.settings, found):
        note = Note(request=found, queued_version=queued.version, told=Note.of(item).told)
        return note.accepting() if awaits_acceptance(runtime, found) else note.to_lane(Lane.DECIDE)
    return _put_off(runtime, queued, reply, now, tally)  # if it is gone, its own event is about to say so


def _put_off(runtime: Runtime, request: Request, reply: Reply, now: float, tally: Tally) -> Outcome:
    """The request keeps its room meanwhile, since a write that got no answer may have landed."""
    if not reply.ok and reply.status not in (404, 409):
        log.warning("request %s is to be answered later: %s", request.title, reply.message)
        tally["to be retried"] += 1
    first, longest = runtime.settings.pod_initial_backoff, runtime.settings.pod_max_backoff
    return Outcome(request.uid, backoff=Backoff(first, longest), wake_at=now + longest)


def release(runtime: Runtime, note: Note, answer: Answer) -> Outcome:
    """Only for an answer that the API server is known to have."""
    record(runtime.store, history.of_request(note.request, answer.status, answer.related))
    if answer.recorded:
        release_recorded(runtime.store, [answer.recorded])
    return answer.outcome._replace(note=note.for_rest())
