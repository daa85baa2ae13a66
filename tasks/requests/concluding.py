"""Writes each decided request's status, frees what that no longer promises, and says when to look again."""

import math
from collections.abc import Sequence

from berth.kube.api import ApiError, Call, Reply
from berth.model.kinds import NODES
from berth.model.requests.request import FAILED, PROVISIONED, Request
from berth.placement.bookings.keeping import is_same_room, kept_for
from berth.policy.requests.status import Status
from berth.policy.requests.verdict import verdict
from state.bookings import Recorded, release_recorded
from state.nominations import nominate
from state.queue import REQUEST_QUEUE, Backoff, Outcome
from tasks.drain import Tally
from tasks.requests.case import Case
from tasks.requests.writing import deletion, has_running_pods, status_write
from tasks.runtime import Runtime
from tasks.scale_up.ordering import verdict_with_order


def conclude(
    runtime: Runtime, owner: str, cases: Sequence[Case], now: float, tally: Tally
) -> tuple[list[Outcome], list[tuple[Request, Reply]]]:
    """The outcomes of the requests whose status is now right, and the failed writes of the others."""
    statuses = {case.request.uid: _status(runtime, case, now) for case in cases}
    calls = {
        case.request.uid: call
        for case in cases
        if (call := _write(runtime, case, statuses[case.request.uid]))
    }
    replies = dict(zip(calls, runtime.api.send_all(list(calls.values())), strict=True))
    outcomes, refused, records = [], [], []
    for case in cases:
        uid = case.request.uid
        if uid in replies and not replies[uid].ok:
            refused.append((case.request, replies[uid]))
            continue
        status = statuses[uid]
        if status.ends:
            records.append(Recorded(uid, 0, ended=True))
        elif status.booking:
            records.append(Recorded(uid, status.booking.revision, closed=not status.booking.sets))
        _keep_room(runtime, owner, case, status)
        outcomes.append(_outcome(runtime, case, status))
        tally["ended" if status.ends else "booked" if status.holds(PROVISIONED) else "waiting"] += 1
    release_recorded(runtime.store, records)
    if misses := sum(case.obstacle is not None for case in cases):
        runtime.store.count({"request_misses": misses})
    return outcomes, refused


def _status(runtime: Runtime, case: Case, now: float) -> Status:
    request, nodes = case.request, runtime.snapshot.objects(NODES)
    status = verdict_with_order(runtime.snapshot, case, now)
    if status.holds(FAILED) and not request.ended_at and request.since(PROVISIONED):
        try:
            case.booking = case.booking._replace(has_pods=has_running_pods(runtime.api, request))
        except ApiError:
            case.booking = case.booking._replace(has_pods=True)
        return verdict(case.standing, nodes, now)
    return status


def _write(runtime: Runtime, case: Case, status: Status) -> Call | None:
    request = case.request
    if request.ended_at and status.now >= request.ended_at + runtime.settings.request_retention:
        return deletion(request)
    return None if status.is_in(request) else status_write(request, status)


def _keep_room(runtime: Runtime, owner: str, case: Case, status: Status) -> None:
    old, new = kept_for(runtime.snapshot, case.request.uid), [] if status.ends else case.keep
    if not is_same_room(old, new):
        dropped = [each.pod.uid for each in old]
        item = (REQUEST_QUEUE, case.request.uid)
        nominate(
            runtime.store,
            new,
            case.keep_until - status.now if new else 0,
            dropped=dropped,
            owner=owner,
            item=item,
        )


def _outcome(runtime: Runtime, case: Case, status: Status) -> Outcome:
    settings, uid = runtime.settings, case.request.uid
    written = case.request.model_copy(update={"conditions": status.conditions})
    if written.ended_at:
        due = written.ended_at + settings.request_retention
        return Outcome(uid, wake_at=due) if due > status.now or not case.request.ended_at else Outcome(uid)
    times = (case.terms.booked_until(written) or case.terms.deadline, case.wake_at)
    wake_at = min((each for each in times if status.now < each < math.inf), default=None)
    waits = case.obstacle or not written.since(PROVISIONED)
    backoff = Backoff(settings.request_initial_backoff, settings.request_max_backoff) if waits else None
    return Outcome(uid, park=case.park, backoff=backoff, wake_at=wake_at, priority=case.priority)
