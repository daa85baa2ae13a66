"""Makes the provider agree with the orders in the requests' statuses.

One queue item surveys all orders, and writes nothing to the API. For whatever it finds amiss it queues
another: one for each request's order, and one for each part of the provider that needs upkeep.
So a slow write holds up only its own item.

An attempt keeps nothing for the next, so it may die at any step or run beside another. It reads the provider,
then the request, then writes at the version that it read. So it never acts on an order that has since ended.
"""

import logging
import random
from collections.abc import Sequence
from functools import partial

from berth.kube.api import ApiError
from berth.kube.providers import provider_for
from berth.kube.providers.provider import Booked, Demand, Provider
from berth.model.kinds import REQUESTS, read
from berth.model.requests.admission import Absent
from berth.model.requests.booking import empty_slots, stand_in
from berth.model.requests.order import Order, open_order, order_in, pending_order, with_order
from berth.model.requests.request import Request
from berth.placement.bookings.arrivals import ARRIVED, Waiting, arrivals, has_lost_nodes, unwanted
from berth.placement.bookings.index import Slots
from berth.placement.bookings.pod_sets import Unbuildable, pod_sets_of
from berth.policy import history
from berth.policy.requests.quota import has_quota, over_quota
from berth.policy.requests.status import Status
from berth.policy.requests.terms import may_order, serves
from berth.policy.scale_up.journal import Receipt
from berth.policy.scale_up.outcome import next_try, withdrawn
from state import queue
from state.bookings import read_bookings
from state.history import record
from state.node_groups import outdate_node_groups
from state.nominations import nominate
from state.queue import ORDER_QUEUE, REQUEST_QUEUE, Backoff, Batch, Item, Offer, Outcome
from tasks.drain import Tally, drain
from tasks.events import Event, announce, reference
from tasks.requests.writing import status_write
from tasks.runtime import Runtime
from tasks.scale_up.retiring import retire

log = logging.getLogger(__name__)

_SURVEY = "all"
"""The id of the item that `lib/orders.lua` wakes."""
_ORDER, _UPKEEP = "order/", "upkeep/"
_UNSETTLED_SECONDS, _BUSY_SECONDS, _IDLE_SECONDS = 2, 15, 300
_CONFLICT_SECONDS = (0.02, 0.2)


def reconcile_orders(runtime: Runtime) -> str:
    return drain(runtime, ORDER_QUEUE, _attempt)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,), settings = batch.items, runtime.settings
    if settings.provider == "none":
        return [Outcome(item.id)]
    provider = provider_for(settings, runtime.api, batch.now)
    due: float | None = None
    try:
        if item.id == _SURVEY:
            due = _survey(runtime, provider)
        elif item.id.startswith(_UPKEEP):
            due = provider.maintain(item.id.removeprefix(_UPKEEP), _booked(runtime))
        else:
            due = _carry_out(runtime, provider, item, tally)
    except ApiError as error:
        if error.status == 409:  # orders on one group overtake each other, so each waits a time of its own
            return [
                Outcome(
                    item.id, backoff=Backoff(random.uniform(*_CONFLICT_SECONDS), settings.pod_max_backoff)
                )
            ]
        log.warning("the node provider is to be asked again: %s", error)
        tally["to be retried"] += 1
        if request := runtime.snapshot.objects(REQUESTS).get(item.id.removeprefix(_ORDER)):
            regarding = reference(REQUESTS.resource, request.namespace, request.name, request.uid)
            controller = settings.scheduler_names[0]
            announce(
                runtime,
                [Event(regarding, "Warning", "FailedScaleUp", "ScaleUp", str(error), controller, batch.now)],
            )
        return [Outcome(item.id, backoff=Backoff(settings.pod_initial_backoff, settings.pod_max_backoff))]
    return [Outcome(item.id, wake_at=due)]


# The survey


def _survey(runtime: Runtime, provider: Provider) -> float:
    """Says when the next one is due."""
    now, backoff = provider.now, runtime.settings.node_group_backoff
    try:
        receipts = provider.receipts()
    except ApiError:
        _open_to_all(runtime, _spare_arrivals(runtime, now))
        raise
    requests = _requests(runtime)
    ordering = [each for each in requests if open_order(each)]
    demands, booked = _demands(runtime, ordering), _booked(runtime)
    due = now + (_BUSY_SECONDS if demands or booked or receipts else _IDLE_SECONDS)
    if len(demands) < len(ordering):
        due = now + _UNSETTLED_SECONDS

    ended = receipts - {_receipt(each) for each in ordering}
    work = [(each.uid, each.namespace, each.key) for each in sorted(ended)]
    for request in requests:
        if (order := pending_order(request)) and order.state != "open":
            if (rested := next_try(order, now, backoff)) > now:
                due = min(due, rested)
            else:
                work.append((request.uid, request.namespace, order.state))
    # Nobody is to land on a node that is about to be taken back.
    if not (ended and provider.resizes):
        _open_to_all(runtime, _spare(runtime, ordering, demands, now))
    short = _short(runtime, provider, demands)
    for demand in demands:
        request, order = demand.request, demand.order
        if not provider.is_placed(demand):
            work.append((request.uid, request.namespace, f"{order.id} {len(demand.roomless)}"))
        elif request.uid in short:
            work.append((request.uid, request.namespace, f"{order.id} short"))

    # An item that is backing off is woken only if there is something new to do.
    digests: dict[tuple[str, str], str] = {}
    for uid, namespace, what in work:
        digests[uid, namespace] = f"{digests.get((uid, namespace), '')} {what}"
    orders = [
        Offer(_ORDER + uid, "", digest, tenant=namespace) for (uid, namespace), digest in digests.items()
    ]
    upkeep = [Offer(_UPKEEP + part, "", tenant=part) for part in sorted(provider.needing_upkeep(booked))]
    queue.offer(runtime.store, ORDER_QUEUE, orders + upkeep, woken=[each.id for each in upkeep])
    return due


def _requests(runtime: Runtime) -> list[Request]:
    """Oldest first."""
    found = (each for each in runtime.catch_up().objects(REQUESTS).values() if serves(runtime.settings, each))
    return sorted(found, key=lambda each: (each.created, each.uid))


def _receipt(request: Request) -> Receipt | None:
    order = open_order(request)
    return Receipt(request.namespace, request.name, request.uid, order.id) if order else None


def _demands(runtime: Runtime, requests: Sequence[Request]) -> list[Demand]:
    """Of the open orders, less those whose bookings the ledger is still writing out."""
    bookings, demands = read_bookings(runtime.store, requests), []
    for request in requests:
        if (order := open_order(request)) and (booking := bookings.get(request.uid)):
            try:
                sets = booking.sets or pod_sets_of(runtime.snapshot, request)
            except (Absent, Unbuildable):
                sets = ()  # it is about to fail, unless its template comes back
            demands.append(
                Demand(request, order, sets, booking.roomless if booking.sets else empty_slots(sets, 0))
            )
    return demands


def _short(runtime: Runtime, provider: Provider, demands: Sequence[Demand]) -> set[str]:
    """The UIDs of those that wait in vain. Nodes do not say who ordered them, so another may get them."""
    if not demands or not (members := provider.all_nodes()):
        return set()
    snapshot = runtime.catch_up()
    return {each.uid for each in map(_waiting, demands) if has_lost_nodes(snapshot, each, members)}


def _waiting(demand: Demand) -> Waiting:
    pods = [stand_in(demand.request, demand.sets[slot.set].shape, slot.name) for slot in demand.roomless]
    return Waiting(demand.request.uid, demand.order, pods)


def _booked(runtime: Runtime) -> Booked:
    if runtime.settings.provider != "placeholders":
        return []
    snapshot, booked = runtime.snapshot, []
    has_room, row_of = snapshot.nodes.free("pods") > 0, snapshot.nodes.row_of
    for uid, sets in snapshot.view(Slots).by_request.items():
        if (request := snapshot.objects(REQUESTS).get(uid)) and not request.ended_at:
            nodes = {hold.node for holds in sets.values() for hold in holds.values()}
            booked.append((request, {node: bool(has_room[row_of[node]]) for node in nodes}))
    return booked


def _spare_arrivals(runtime: Runtime, now: float) -> list[str]:
    ordering = [each for each in _requests(runtime) if open_order(each)]
    return _spare(runtime, ordering, _demands(runtime, ordering), now)


def _spare(runtime: Runtime, ordering: Sequence[Request], demands: Sequence[Demand], now: float) -> list[str]:
    """The new nodes that no order keeps. None while it is not known what some order lacks."""
    if len(demands) < len(ordering):
        return []
    return unwanted(runtime.snapshot, map(_waiting, demands), now)


def _open_to_all(runtime: Runtime, nodes: Sequence[str]) -> None:
    nominate(runtime.store, dropped=[ARRIVED + name for name in nodes])


# One request's order


def _carry_out(runtime: Runtime, provider: Provider, item: Item, tally: Tally) -> float | None:
    """Says when to try again, if it has to wait."""
    uid = item.id.removeprefix(_ORDER)
    receipts = [each for each in sorted(provider.receipts(item.tenant)) if each.uid == uid]
    known = runtime.catch_up().objects(REQUESTS).get(uid)
    if not (named := known or next(iter(receipts), None)):
        return None
    request = _current(runtime, named.namespace, named.name, uid)
    for receipt in receipts:
        if not request or receipt != _receipt(request):
            _close(runtime, provider, receipt, request)
            tally["orders closed"] += 1
    if not request or not (order := pending_order(request)) or not serves(runtime.settings, request):
        return None
    if order.state != "open":
        # It has been taken back, so the request may make another.
        if next_try(order, provider.now, runtime.settings.node_group_backoff) <= provider.now:
            _rewrite(runtime, request, None, provider.now)
    elif (demands := _demands(runtime, [request])) and not provider.is_placed(demands[0]):
        if _must_wait_for_quota(runtime, request):
            return provider.now + _UNSETTLED_SECONDS
        tally["orders placed"] += _place(runtime, provider, demands[0])
    elif _short(runtime, provider, demands):
        _rewrite(runtime, request, withdrawn(order), provider.now)
    return None


def _must_wait_for_quota(runtime: Runtime, request: Request) -> bool:
    """Workers that order at once do not see each other's orders. Planned again, the younger ones withdraw."""
    snapshot = runtime.catch_up()
    if not has_quota(snapshot, request.namespace):
        return False
    # A snapshot that has this order also has every order that was written before it.
    known = snapshot.objects(REQUESTS).get(request.uid)
    if known is None or _receipt(known) != _receipt(request):
        return True
    if not over_quota(snapshot, request, counts_later_orders=True):
        return False
    rivals = [each for each in _requests(runtime) if each.namespace == request.namespace and open_order(each)]
    queue.offer(runtime.store, REQUEST_QUEUE, woken=[each.uid for each in rivals])
    return True


def _close(runtime: Runtime, provider: Provider, receipt: Receipt, request: Request | None) -> None:
    order = order_in(request) if request else None
    spare = _spare_arrivals(runtime, provider.now) if provider.resizes else []
    kept = {node.name for node in arrivals(runtime.snapshot)} - set(spare)
    try:
        provider.close(
            receipt, order if order and order.id == receipt.order else None, partial(retire, runtime, kept)
        )
    except ApiError as error:
        if error.status != 409:  # it may go on failing, and nodes must not stay closed for that
            _open_to_all(runtime, _spare_arrivals(runtime, provider.now))
        raise
    # A group may have room again.
    outdate_node_groups(runtime.store)
    waiting = [
        each.uid for each in _requests(runtime) if may_order(runtime.settings, each) and not each.ended_at
    ]
    queue.offer(runtime.store, REQUEST_QUEUE, woken=waiting)
    _survey_after_resize(runtime, provider)


def _place(runtime: Runtime, provider: Provider, demand: Demand) -> bool:
    if amended := provider.place(demand):
        _rewrite(runtime, demand.request, amended, provider.now)
        if amended.state != "open" or provider.place(demand._replace(order=amended)):
            return False
    _survey_after_resize(runtime, provider)
    return True


def _survey_after_resize(runtime: Runtime, provider: Provider) -> None:
    """Groups are not watched, so no event tells of it."""
    if provider.resizes:
        queue.offer(runtime.store, ORDER_QUEUE, woken=[_SURVEY])


def _current(runtime: Runtime, namespace: str, name: str, uid: str) -> Request | None:
    raw = runtime.api.get(REQUESTS.resource.path(namespace, name))
    if raw is None or raw["metadata"]["uid"] != uid:
        return None
    request, problem = read(REQUESTS, raw)
    if request is None:
        raise ApiError(0, f"request {namespace}/{name} cannot be read: {problem}")
    return request


def _rewrite(runtime: Runtime, request: Request, order: Order | None, now: float) -> None:
    status = Status(request.conditions, with_order(request.details, order), now)
    runtime.api.send(status_write(request, status)).checked()
    record(runtime.store, history.of_request(request, status))
