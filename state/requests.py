"""What `kinds/requests.lua` needs to know of a request: its place in line, and the booking to restore."""

from collections.abc import Mapping

from berth.model.requests.booking import Booking, Run
from berth.model.requests.order import ORDER, order_in, with_order
from berth.model.requests.record import read_runs
from berth.model.requests.request import PROVISIONED, Domain, Request
from berth.model.waiter import FIRST_PRIORITY
from berth.policy.requests.terms import serves
from berth.settings import Settings
from state import booking_steps as steps
from state.booking_steps import Fields
from state.bookings import describe
from state.orders import explain_order
from state.store import present


def explain_request(settings: Settings, request: Request, tokens: Mapping[str, int]) -> Fields:
    if request.terminating or not serves(settings, request):
        return {"others": Request(uid=request.uid, namespace=request.namespace, name=request.name).encode()}
    # Berth's own refusals leave the digest alone, so that writing one does not cut its backoff short.
    digest = (
        f"{bool(request.since(PROVISIONED)):d}{bool(request.ended_at):d}{sorted(request.parameters.items())}"
    )
    digest += request.details.get(ORDER, "")
    record = None if request.is_over else read_runs(request.details)
    brief = {"details": with_order({}, order_in(request)), "version": "", "domains": _domains(record)}
    return present(
        brief=request.model_copy(update=brief).encode(),
        **explain_order(settings, request),
        offer={
            "digest": digest,
            # First until its templates give it a priority, so that no backlog delays its first answer.
            "priority": FIRST_PRIORITY,
            # After a rebuild, a move that was cut short is mended before any free room is handed out.
            "age": 0 if request.since(PROVISIONED) else request.created,
            "tokens": tokens,
            "tenant": request.namespace,
        },
        stored=record and _stored(request, *record),
    )


def _domains(record: tuple[Booking, list[Run]] | None) -> tuple[Domain, ...]:
    found = tuple(
        Domain(requests=each.shape.requests, label=each.topology, value=each.domain)
        if each.domain is not None
        else Domain(requests=each.shape.requests)
        for each in (record[0].sets if record else ())
    )
    return found if any(each.label for each in found) else ()


def _stored(request: Request, booking: Booking, runs: list[Run]) -> Fields:
    if not booking.sets:
        return {"revision": booking.revision}
    weight = steps.weight_of(booking.sets, runs)
    return {
        "revision": booking.revision,
        "booking": describe(request, booking.sets, weight),
        "steps": steps.encoded(steps.restoring(runs, booking, weight)),
        "has_seats": bool(booking.running or booking.vacant),
    }
