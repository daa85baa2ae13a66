"""Parks a request, and wakes it once it would fit or its slots must move, whatever is left of its backoff."""

import hashlib

from berth.model.cures import RELEASED
from berth.model.kinds import DEVICE_CLASSES, NODES, QUOTAS, REQUESTS
from berth.model.requests.admission import Absent
from berth.model.requests.booking import PodSet, empty_slots, stand_in
from berth.model.requests.request import BOOKING_DEGRADED, PROVISIONED, Request
from berth.model.waiter import FIRST_PRIORITY, Wants
from berth.placement.bookings.arrivals import ready_nodes
from berth.placement.bookings.damage import has_refused_slots, hazards, misplaced
from berth.placement.bookings.fitting import Fit, fit, headroom
from berth.placement.bookings.index import Slots
from berth.placement.bookings.keeping import is_same_room, kept_for, lift_kept_room, priority_of, room_to_keep
from berth.placement.bookings.pod_sets import SOURCES, Unbuildable, pod_sets_of
from berth.placement.placer import Placer
from berth.policy.requests.decision import Health, Wait, wait_for_quota, wait_for_room
from berth.policy.requests.planning import Planner, displaced_by
from berth.policy.requests.quota import OVER_QUOTA, over_quota
from berth.policy.requests.starvation import period_of
from berth.policy.requests.telling import Told, is_short_line
from berth.policy.requests.terms import is_large, may_order
from berth.settings import Settings
from state.moves import reader
from state.queue import EVERYONE, Item, Park
from tasks.requests.notes import Note
from tasks.requests.preemptors import is_preemptor, probe_preemptor
from tasks.runtime import Runtime

_LOCAL_CURES = frozenset(
    {RELEASED, *(kind.name for kind in (NODES, REQUESTS, QUOTAS, DEVICE_CLASSES, *SOURCES.values()))}
)


def park_for(
    settings: Settings,
    request: Request,
    sets: tuple[PodSet, ...],
    wait: Wait,
    *,
    alone: bool,
    starves: bool,
    told: Told | None = None,
) -> Park:
    """Requests for the same pods on the same nodes park as one, unless room is kept for them."""
    if wait.health:
        return _booked_park(request, wait)
    if alone:  # it gives its kept room back once a quota could not hold it
        wait = wait._replace(cures=wait.cures | {QUOTAS.name})
    if told and told.named:  # the end of a booking is a change to its request
        wait, alone = wait._replace(cures=wait.cures | {REQUESTS.name}), True
    if wait.is_for_quota:
        return Park(request.uid, wait.cures, wait.position, "quota")
    if not wait.is_reviewable:
        return Park(request.uid, wait.cures, wait.position)
    asked = repr((request.namespace, request.pod_sets, may_order(settings, request))).encode()
    group = request.uid if alone else hashlib.blake2b(asked, digest_size=12).hexdigest()
    # Any release may change the room to keep for one that starves. Otherwise one of its pods must fit.
    requests = [each.shape.requests for each in sets]
    needs = {} if starves else {name: min(each.get(name, 0) for each in requests) for name in requests[0]}
    wants = Wants(
        priority=priority_of(sets),
        cures=tuple(sorted(wait.cures)),
        needs={name: amount for name, amount in needs.items() if amount},
        outranks_kept_room=True,
        is_local=wait.cures <= _LOCAL_CURES,
    )
    return Park(group, wait.cures, wait.position, "room", wants)


def _booked_park(request: Request, wait: Wait) -> Park:
    """A booking that has lost room is first in line, since that room was promised."""
    is_degraded = wait.health is Health.DEGRADED
    wants = Wants(priority=FIRST_PRIORITY, cures=tuple(sorted(wait.cures))) if is_degraded else None
    return Park(request.uid, wait.cures, wait.position, str(wait.health), wants)


def probe(runtime: Runtime, item: Item) -> int | Park:
    if is_preemptor(item):
        return probe_preemptor(runtime, item)
    snapshot, request, told = runtime.snapshot, Request.decode(item.body), Note.of(item).told
    if request.since(PROVISIONED):
        return _probe_booking(runtime, request)
    if told and not told.is_true(snapshot):
        return 1
    try:
        sets = pod_sets_of(snapshot, request)
    except (Absent, Unbuildable):
        return EVERYONE
    kept, said = kept_for(snapshot, request.uid), request.condition(PROVISIONED)
    is_over_quota = over_quota(snapshot, request) is not None
    has_new_reason = said is not None and (said.reason == OVER_QUOTA) != is_over_quota
    if (has_new_reason and is_short_line(snapshot)) or (is_over_quota and kept):
        return 1
    if is_over_quota:
        return park_for(runtime.settings, request, sets, wait_for_quota(snapshot), alone=True, starves=False)
    within = ready_nodes(snapshot) if may_order(runtime.settings, request) else None
    with snapshot.what_if():
        lift_kept_room(snapshot, request, sets)
        copies = min(
            headroom(snapshot, each, stand_in(request, each.shape, "probe"), within) // each.size
            for each in sets
        )
        placer = Placer(snapshot)
        if copies and isinstance(fit(placer, request, sets, empty_slots(sets, 0), within), Fit):
            return min(copies, EVERYONE)
    if not all(each.is_marked for each in displaced_by(snapshot, request, sets)):
        return 1
    keeps = period_of(runtime.settings, request, runtime.store.now()).keeps_room
    if keeps and not is_same_room(kept, room_to_keep(snapshot, request, sets)):
        return 1
    wait = wait_for_room(snapshot, request, sets, is_reviewable=True)
    return park_for(runtime.settings, request, sets, wait, alone=bool(kept), starves=keeps, told=told)


def _probe_booking(runtime: Runtime, request: Request) -> int | Park:
    snapshot, read = runtime.snapshot, reader(runtime.store)
    sets = snapshot.view(Slots).by_request.get(request.uid, {})
    pods = [next(iter(slots.values())).pod for slots in sets.values()]
    if not (request.since(BOOKING_DEGRADED) or has_refused_slots(snapshot, request.uid)) and (
        is_large(request) or not misplaced(snapshot, request.uid)
    ):
        return _booked_park(request, Wait(hazards(snapshot, pods), snapshot.position, health=Health.WHOLE))
    if not (booking := read([request]).get(request.uid)) or not booking.sets:
        return EVERYONE
    planner = Planner(runtime.settings, runtime.store.now(), None, 0, read)
    decision = planner.plan(snapshot, request, booking, booking.sets)
    if decision.draft or decision.moves or not decision.wait:
        return EVERYONE
    return _booked_park(request, decision.wait)
