"""Makes the provider agree with the orders in the requests' statuses.

A pass keeps nothing for the next, so it may die at any step or run beside another. It reads the provider,
then the request, then writes at the version that it read. So it never acts on an order that has since ended.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from berth.kube.api import ApiError
from berth.kube.providers import provider_for
from berth.kube.providers.provider import Booked, Demand
from berth.model.kinds import REQUESTS, read
from berth.model.requests.admission import Absent
from berth.model.requests.booking import empty_slots, stand_in
from berth.model.requests.order import Order, open_order, order_in, pending_order, with_order
from berth.model.requests.request import Request
from berth.placement.bookings.arrivals import ARRIVED, Waiting, arrivals, unwanted
from berth.placement.bookings.index import Slots
from berth.placement.bookings.measuring import Unbuildable, measured
from berth.policy.requests.status import Status
from berth.policy.requests.terms import may_order, serves
from berth.policy.scale_up.journal import Receipt
from berth.policy.scale_up.outcome import next_try
from state import queue
from state.bookings import read_bookings
from state.nominations import nominate
from state.queue import ORDER_QUEUE, REQUEST_QUEUE, Backoff, Batch, Outcome
from tasks.drain import Tally, drain
from tasks.events import Event, announce, reference
from tasks.requests.writing import status_write
from tasks.runtime import Runtime
from tasks.scale_up.retiring import retire

log = logging.getLogger(__name__)

_BUSY_SECONDS = 15
_IDLE_SECONDS = 300


def tend_orders(runtime: Runtime) -> str:
    return drain(runtime, ORDER_QUEUE, _attempt)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    """The queue has one item, which stands for all orders."""
    settings, item = runtime.settings, batch.items[0]
    if settings.provider == "none":
        return [Outcome(item.id)]
    work = _Pass(runtime, batch.now, tally)
    due = work.run()
    if work.failed:
        return [Outcome(item.id, backoff=Backoff(settings.pod_initial_backoff, settings.pod_max_backoff))]
    return [Outcome(item.id, wake_at=due)]


class _Pass:
    def __init__(self, runtime: Runtime, now: float, tally: Tally) -> None:
        self.runtime = runtime
        self.now = now
        self.tally = tally
        self.failed = False
        self.due = now + _IDLE_SECONDS
        self.provider = provider_for(runtime.settings, runtime.api, now)
        self.receipts: set[Receipt] = set()

    def run(self) -> float:
        """Says when the next pass is due."""
        runtime = self.runtime
        requests = [
            each for each in runtime.catch_up().objects(REQUESTS).values() if serves(runtime.settings, each)
        ]
        requests.sort(key=lambda each: (each.created, each.uid))
        demands, booked = self._demands(requests), self._booked()
        if demands or booked:
            self.due = self.now + _BUSY_SECONDS
        spare = self._spare_arrivals(demands)
        kept = {node.name for node in arrivals(runtime.snapshot)} - set(spare)
        is_readable = self._try(lambda: self.receipts.update(self.provider.receipts()))
        for receipt in sorted(self.receipts - {each.receipt for each in demands}):
            self._try(partial(self._close, receipt, requests, kept))
        if spare:  # only now, so that nobody lands on a node that is being taken back
            nominate(runtime.store, [], 0, dropped=[ARRIVED + name for name in spare])
        if not is_readable:
            return self.due
        for request in requests:
            if (order := pending_order(request)) and order.state != "open":
                self._try(partial(self._forget, request, order), request)
        for demand in demands:
            if not self.provider.is_placed(demand):
                self._try(partial(self._place, demand), demand.request)
        self._try(partial(self._tend, booked))
        return self.due

    def _demands(self, requests: Sequence[Request]) -> list[Demand]:
        ordering = [(each, order) for each in requests if (order := open_order(each))]
        bookings = read_bookings(self.runtime.store, [request for request, _ in ordering])
        demands = []
        for request, order in ordering:
            booking = bookings[request.uid]
            try:
                sets = booking.sets or measured(self.runtime.snapshot, request)
            except (Absent, Unbuildable):
                sets = ()  # it is about to fail, unless its template comes back
            demands.append(
                Demand(request, order, sets, booking.roomless if booking.sets else empty_slots(sets, 0))
            )
        return demands

    def _booked(self) -> Booked:
        if self.runtime.settings.provider != "placeholders":
            return []
        snapshot, booked = self.runtime.snapshot, []
        has_room, row_of = snapshot.nodes.free("pods") > 0, snapshot.nodes.row_of
        for uid, sets in snapshot.view(Slots).by_request.items():
            if (request := snapshot.objects(REQUESTS).get(uid)) and not request.ended_at:
                nodes = {hold.node for holds in sets.values() for hold in holds.values()}
                booked.append((request, {node: bool(has_room[row_of[node]]) for node in nodes}))
        return booked

    def _spare_arrivals(self, demands: Sequence[Demand]) -> list[str]:
        waiting = [
            Waiting(
                each.request.uid,
                each.order,
                [stand_in(each.request, each.sets[slot.set].shape, slot.name) for slot in each.roomless],
            )
            for each in demands
        ]
        return unwanted(self.runtime.snapshot, waiting, self.now)

    def _close(self, receipt: Receipt, requests: Sequence[Request], kept: set[str]) -> None:
        request = self._current(receipt.namespace, receipt.name, receipt.uid)
        order = order_in(request) if request else None
        if order and order.id != receipt.order:
            order = None
        if request and order and open_order(request):
            return  # the snapshot is behind
        self.provider.close(receipt, order, partial(retire, self.runtime, kept))
        self.receipts.discard(receipt)
        self.tally["orders closed"] += 1
        settings = self.runtime.settings
        waiting = [each.uid for each in requests if may_order(settings, each) and not each.ended_at]
        queue.offer(self.runtime.store, REQUEST_QUEUE, woken=waiting)  # a group may have room again

    def _forget(self, known: Request, order: Order) -> None:
        """Once a withdrawn order has been taken back, the request may make another."""
        if any(each.uid == known.uid for each in self.receipts):
            return
        if (due := next_try(order, self.now, self.runtime.settings.node_group_backoff)) > self.now:
            self.due = min(self.due, due)
            return
        request = self._current(known.namespace, known.name, known.uid)
        if request and pending_order(request) == order:
            self._rewrite(request, None)

    def _place(self, demand: Demand) -> None:
        known = demand.request
        request = self._current(known.namespace, known.name, known.uid)
        order = open_order(request) if request else None
        if not request or not order or order.id != demand.order.id:
            return
        if amended := self.provider.place(demand._replace(order=order)):
            self._rewrite(request, amended)
            if amended.state != "open" or self.provider.place(demand._replace(order=amended)):
                return
        self.tally["orders placed"] += 1

    def _tend(self, booked: Booked) -> None:
        self.due = min(self.due, self.provider.tend(booked))

    def _current(self, namespace: str, name: str, uid: str) -> Request | None:
        raw = self.runtime.api.get(REQUESTS.resource.path(namespace, name))
        if raw is None or raw["metadata"]["uid"] != uid:
            return None
        request, problem = read(REQUESTS, raw)
        if request is None:
            raise ApiError(0, f"request {namespace}/{name} cannot be read: {problem}")
        return request

    def _rewrite(self, request: Request, order: Order | None) -> None:
        status = Status(request.conditions, with_order(request.details, order), self.now)
        self.runtime.api.send(status_write(request, status)).checked()

    def _try(self, step: Callable[[], None], request: Request | None = None) -> bool:
        """A step that fails holds up no other, and is tried again in the next pass."""
        self.provider.api = self.runtime.api
        try:
            step()
        except ApiError as error:
            self.failed = True
            if error.status != 409:
                log.warning("the node provider is to be asked again: %s", error)
                self.tally["to be retried"] += 1
            if error.status != 409 and request:
                regarding = reference(REQUESTS.resource, request.namespace, request.name, request.uid)
                controller = self.runtime.settings.scheduler_names[0]
                event = Event(
                    regarding, "Warning", "FailedScaleUp", "ScaleUp", str(error), controller, self.now
                )
                announce(self.runtime, [event])
            return False
        return True
