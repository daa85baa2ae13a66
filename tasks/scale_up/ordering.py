"""Decides the order of an atomic request that free room will not do for. It only reads from the provider."""

import logging
from collections.abc import Sequence
from functools import cached_property

from berth.kube.api import ApiError
from berth.kube.providers import provider_for
from berth.kube.providers.placeholders import MOST_PLACEHOLDERS
from berth.kube.providers.provider import DAEMON_SETS, list_all
from berth.model.kinds import NODES
from berth.model.node_group import NodeGroup
from berth.model.pod import Pod
from berth.model.requests.booking import PodSet, Slot, stand_in
from berth.model.requests.order import Line, Order, open_order, pending_order, with_order
from berth.model.requests.request import PROVISIONED
from berth.placement.arrays import Mask
from berth.placement.bookings.arrivals import Waiting, arrivals, choices, lift_arrivals, ready_nodes
from berth.placement.bookings.fitting import Miss
from berth.placement.bookings.keeping import lift_kept_room
from berth.placement.placer import Placer
from berth.placement.snapshot import Snapshot
from berth.policy.requests.status import Status, clock_time
from berth.policy.requests.terms import may_order
from berth.policy.requests.verdict import verdict
from berth.policy.scale_up.outcome import (
    SCALED_UP,
    delivered,
    next_try,
    progress,
    timed_out,
    why_no_order,
    withdrawn,
)
from berth.policy.scale_up.plan import Plan, free_room_only, plan_nodes
from berth.policy.scale_up.templates import Template, daemon_pods, expect_daemons, template_of
from tasks.requests.case import Case
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

_GROUP_POLL_SECONDS = 30
"""Groups are not watched, so a request that none could help asks again this often."""


class _NoOrder(Exception):
    """Says why nothing can be ordered."""


class Buyer:
    """For one batch. It reads the groups when the first request needs them."""

    def __init__(self, runtime: Runtime, placer: Placer, now: float) -> None:
        self.runtime = runtime
        self.placer = placer
        self.now = now
        self._groups: dict[str, NodeGroup] = {}
        self._trouble = ""

    def open_nodes(self, case: Case, sets: Sequence[PodSet]) -> Sequence[Mask | None]:
        """The sets of nodes to try in turn, with what has come for the request. Use it inside `what_if`."""
        if not may_order(self.runtime.settings, case.request):
            return [None]
        snapshot = self.placer.snapshot
        if (order := open_order(case.request)) and (opened := lift_arrivals(snapshot, order)):
            try:
                expect_daemons(snapshot, opened, self._daemons)
            except ApiError as error:
                log.warning("new nodes are booked with no room left for DaemonSets: %s", error)
            pods = [stand_in(case.request, each.shape, "probe") for each in sets]
            return choices(snapshot, Waiting(case.request.uid, order, pods), opened)
        return [ready_nodes(snapshot)]

    def buy(
        self, case: Case, wanted: Sequence[Slot], miss: Miss, *, is_damaged: bool
    ) -> tuple[Plan | None, str]:
        """While nodes are on their way, the free room that is yet to be held. And what to tell the user."""
        snapshot, order = self.placer.snapshot, pending_order(case.request)
        if order is None:
            try:
                with snapshot.what_if():
                    lift_kept_room(snapshot, case.request, miss.sets)
                    case.order, plan = self._plan(case, wanted, miss)
            except _NoOrder as cause:
                case.wake_at = min(case.wake_at, self.now + _GROUP_POLL_SECONDS)
                return None, str(cause)
            case.wake_at = case.order.deadline
            return plan, progress(case.order)
        if order.state == "open" and self.now >= order.deadline:
            order = case.order = timed_out(order, arrivals(snapshot))
        elif order.state == "open" and is_damaged:  # it was planned on room that is gone
            order = case.order = withdrawn(order)
        if order.state != "open":
            if (due := next_try(order, self.now, self.runtime.settings.node_group_backoff)) > self.now:
                return None, f"the autoscaler added too few nodes, and is asked again at {clock_time(due)}"
            return None, progress(order)
        case.wake_at = order.deadline
        return Plan({}, miss.sets, [], []), progress(order)

    def _plan(self, case: Case, wanted: Sequence[Slot], miss: Miss) -> tuple[Order, Plan]:
        request, templates = case.request, self._templates
        if self._trouble:
            raise _NoOrder(f"the node groups cannot be read: {self._trouble}")
        if templates is None:
            plan = free_room_only(request, wanted, miss)
            if sum(not slot.node for slot in plan.slots) > MOST_PLACEHOLDERS:
                raise _NoOrder(f"one request may have at most {MOST_PLACEHOLDERS:,} placeholders")
            return self._order(case, ()), plan
        room = {name: group.room(self.now) for name, group in self._groups.items()}
        usable = [each for each in templates.values() if room[each.group]]
        found = plan_nodes(self.placer, request, wanted, miss, usable, room) if usable else None
        if found is None:
            ends = [
                each.backed_off_until for each in self._groups.values() if each.backed_off_until > self.now
            ]
            case.wake_at = min([case.wake_at, *ends])
            raise _NoOrder(why_no_order(list(self._groups.values()), self.now))
        lines = []
        for name, count in sorted(found.counts.items()):
            group = self._groups[name]
            lines.append(Line.of(name, group.size, count, templates[name].node))
            self._groups[name] = group._replace(size=group.size + count)
        return self._order(case, lines), found

    @cached_property
    def _daemons(self) -> list[Pod]:
        return daemon_pods(self.placer.snapshot, list_all(self.runtime.api, DAEMON_SETS))

    @cached_property
    def _templates(self) -> dict[str, Template] | None:
        """None if an autoscaler chooses the nodes."""
        snapshot, api = self.placer.snapshot, self.runtime.api
        try:
            groups = provider_for(self.runtime.settings, api, self.now).groups()
            daemons = self._daemons if groups else []
        except ApiError as error:
            self._trouble = str(error)
            return {}
        if groups is None:
            return None
        templates = {each.name: found for each in groups if (found := template_of(snapshot, each, daemons))}
        unknown = "it has no Ready node, and nothing gives its cpu and memory"
        for group in groups:
            problem = group.problem or ("" if group.name in templates else unknown)
            self._groups[group.name] = group._replace(problem=problem)
        return templates

    def _order(self, case: Case, lines: Sequence[Line]) -> Order:
        # A status is written once from each version, so that names the order.
        deadline = int(self.now + self.runtime.settings.node_provision_time) + 1
        return Order(id=case.request.version, created=int(self.now), deadline=deadline, groups=tuple(lines))


def verdict_with_order(snapshot: Snapshot, case: Case, now: float) -> Status:
    """The request's next status, with what has become of its order."""
    nodes, waited_for = snapshot.objects(NODES), open_order(case.request)
    used = []
    if waited_for and case.booking.sets and not case.booking.roomless:
        kept = {node.name for node in arrivals(snapshot)}
        booked = filter(None, map(nodes.get, {slot.node for slot in case.booking.slots}))
        used = [node for node in booked if node.name in kept or node.created >= waited_for.created]
        case.reason = SCALED_UP if used else case.reason
    status = verdict(case.standing, nodes, now)
    if status.holds(PROVISIONED):
        order = waited_for and delivered(waited_for, used)
    else:
        order = None if status.ends else case.order
    return status._replace(details=with_order(status.details, order)) if order else status
