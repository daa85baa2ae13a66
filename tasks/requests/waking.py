"""Parks a request that found no room, and wakes it once it would fit, whatever is left of its backoff."""

import hashlib

from berth.model.cures import RELEASED
from berth.model.kinds import DEVICE_CLASSES, NODES
from berth.model.requests.admission import Absent
from berth.model.requests.booking import PodSet, empty_slots, stand_in
from berth.model.requests.request import Request
from berth.model.waiter import Wants
from berth.placement.bookings.arrivals import ready_nodes
from berth.placement.bookings.fitting import Fit, fit, headroom
from berth.placement.bookings.keeping import is_same_room, kept_for, lift_kept_room, priority_of, room_to_keep
from berth.placement.bookings.pod_sets import SOURCES, Unbuildable, pod_sets_of
from berth.placement.placer import Placer
from berth.policy.requests.planning import Wait, wait_for_quota, wait_for_room
from berth.policy.requests.quota import over_quota
from berth.policy.requests.starvation import period_of
from berth.policy.requests.terms import may_order
from berth.settings import Settings
from state.queue import Item, Park
from tasks.review import EVERYONE
from tasks.runtime import Runtime

_LOCAL_CURES = frozenset(
    {NODES.name, RELEASED, DEVICE_CLASSES.name, *(kind.name for kind in SOURCES.values())}
)


def park_for(
    settings: Settings, request: Request, sets: tuple[PodSet, ...], wait: Wait, *, alone: bool, starves: bool
) -> Park:
    """Requests for the same pods on the same nodes park as one, unless room is kept for them."""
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


def probe(runtime: Runtime, item: Item) -> int | Park:
    snapshot, request = runtime.snapshot, Request.decode(item.body)
    try:
        sets = pod_sets_of(snapshot, request)
    except (Absent, Unbuildable):
        return EVERYONE
    if over_quota(snapshot, request):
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
    kept = kept_for(snapshot, request.uid)
    keeps = period_of(runtime.settings, request, runtime.store.now()).keeps_room
    if keeps and not is_same_room(kept, room_to_keep(snapshot, request, sets)):
        return 1
    wait = wait_for_room(snapshot, request, sets, is_reviewable=True)
    return park_for(runtime.settings, request, sets, wait, alone=bool(kept), starves=keeps)
