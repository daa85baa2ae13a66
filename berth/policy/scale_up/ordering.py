"""Decides the order of an atomic request that free room will not do for."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from berth.model.base import Part
from berth.model.kinds import NODES
from berth.model.node import Node
from berth.model.node_group import NodeGroup
from berth.model.requests.booking import PodSet, Slot, stand_in
from berth.model.requests.order import Line, Order, open_order, pending_order, with_order
from berth.model.requests.request import PROVISIONED, Request
from berth.model.requests.template import PodTemplate
from berth.placement.arrays import Mask
from berth.placement.bookings.arrivals import Waiting, arrivals, choices, lift_arrivals, ready_nodes
from berth.placement.bookings.fitting import Miss
from berth.placement.bookings.keeping import lift_kept_room
from berth.placement.placer import Placer
from berth.placement.snapshot import Snapshot
from berth.policy.requests.status import Status, clock_time
from berth.policy.requests.verdict import RequestState, verdict
from berth.policy.scale_up.daemons import daemon_pods, expect_daemons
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
from berth.policy.scale_up.templates import Template, template_of
from berth.settings import Settings

MOST_PLACEHOLDERS = 5000
_GROUP_POLL_SECONDS = 30
"""Groups are not watched, so a request that none could help asks again this often."""


class NodeGroups(Part):
    """What an order rests on that Berth does not watch."""

    groups: tuple[NodeGroup, ...] | None
    """None if an autoscaler chooses the nodes."""
    daemon_sets: dict[str, PodTemplate]
    problem: str = ""
    """Why nothing can be ordered from any group."""


class GroupsNeeded(Exception):
    """The decision cannot go on until the node groups have been read."""


class ScaleUp(NamedTuple):
    message: str
    """What to tell the user."""
    plan: Plan | None = None
    """While nodes are on their way: the free room that is yet to be held."""
    order: Order | None = None
    """If it is new or has changed."""
    wake_at: float = math.inf


class OrderPlanner:
    """For one batch, whose requests share what the groups may grow by."""

    def __init__(self, settings: Settings, now: float, node_groups: NodeGroups | None) -> None:
        self._settings, self._now, self._node_groups = settings, now, node_groups
        self._ordered: dict[str, Mapping[str, int]] = {}
        self._templates: dict[str, Template] | None = None

    def open_nodes(self, snapshot: Snapshot, request: Request, sets: Sequence[PodSet]) -> Sequence[Mask]:
        """The sets of nodes to try in turn, with what has come for the request. Use it inside `what_if`."""
        if (order := open_order(request)) and (opened := lift_arrivals(snapshot, order)):
            self._expect_daemons(snapshot, order, opened)
            pods = [stand_in(request, each.shape, "probe") for each in sets]
            return choices(snapshot, Waiting(request.uid, order, pods), opened)
        return [ready_nodes(snapshot)]

    def scale_up(
        self, placer: Placer, request: Request, wanted: Sequence[Slot], miss: Miss, *, is_damaged: bool
    ) -> ScaleUp:
        snapshot, now = placer.snapshot, self._now
        if (order := pending_order(request)) is None:
            with snapshot.what_if():
                lift_kept_room(snapshot, request, miss.sets)
                return self._new_order(placer, request, wanted, miss)
        changed = None
        if order.state == "open" and now >= order.deadline:
            order = changed = timed_out(order, arrivals(snapshot))
        elif order.state == "open" and is_damaged:  # it was planned on room that is gone
            order = changed = withdrawn(order)
        if order.state == "open":
            return ScaleUp(progress(order), Plan({}, miss.sets, [], []), wake_at=order.deadline)
        if (due := next_try(order, now, self._settings.node_group_backoff)) > now:
            message = f"the autoscaler added too few nodes, and is asked again at {clock_time(due)}"
            return ScaleUp(message, order=changed)
        return ScaleUp(progress(order), order=changed)

    @property
    def _read(self) -> NodeGroups:
        if self._node_groups is None:
            raise GroupsNeeded
        return self._node_groups

    def _new_order(self, placer: Placer, request: Request, wanted: Sequence[Slot], miss: Miss) -> ScaleUp:
        now, poll_at = self._now, self._now + _GROUP_POLL_SECONDS
        if self._read.problem:
            return ScaleUp(self._read.problem, wake_at=poll_at)
        if self._read.groups is None:
            plan = free_room_only(request, wanted, miss)
            if sum(not slot.node for slot in plan.slots) > MOST_PLACEHOLDERS:
                message = f"one request may have at most {MOST_PLACEHOLDERS:,} placeholders"
                return ScaleUp(message, wake_at=poll_at)
            return self._order(request, plan, ())
        self._ordered.pop(request.uid, None)  # it is being planned again
        templates = self._templates_of(placer.snapshot)
        groups = {each.name: each for each in self._grown(self._read.groups, templates)}
        room = {name: group.room(now) for name, group in groups.items()}
        usable = [each for each in templates.values() if room[each.group]]
        found = plan_nodes(placer, request, wanted, miss, usable, room) if usable else None
        if found is None:
            ends = [each.backed_off_until for each in groups.values() if each.backed_off_until > now]
            shapes = [miss.sets[index].shape for index in miss.short]
            message = why_no_order(list(groups.values()), templates, shapes, now)
            return ScaleUp(message, wake_at=min([poll_at, *ends]))
        self._ordered[request.uid] = found.counts
        counts = sorted(found.counts.items())
        lines = [
            Line.of(name, groups[name].size, count, templates[name].recognised) for name, count in counts
        ]
        return self._order(request, found, lines)

    def _expect_daemons(self, snapshot: Snapshot, order: Order, opened: Sequence[Node]) -> None:
        declared = daemon_pods(snapshot, self._read.daemon_sets)
        templates = self._templates_of(snapshot, opened)
        group_of = {member.node: group.name for group in self._read.groups or () for member in group.members}
        for node in opened:
            resembled = next((line.group for line in order.groups if line.resembles(node)), "")
            template = templates.get(group_of.get(node.name, resembled))
            expect_daemons(snapshot, node, template.daemons if template else (), declared)

    def _templates_of(self, snapshot: Snapshot, opened: Sequence[Node] = ()) -> dict[str, Template]:
        if self._templates is None:
            daemons = daemon_pods(snapshot, self._read.daemon_sets)
            arrived = {node.name for node in (*opened, *arrivals(snapshot))}
            found = (template_of(snapshot, each, daemons, arrived) for each in self._read.groups or ())
            self._templates = {each.group: each for each in found if each}
        return self._templates

    def _grown(self, groups: Sequence[NodeGroup], templates: Mapping[str, Template]) -> list[NodeGroup]:
        """The groups as they will be once the batch's earlier orders are placed."""
        ordered = sum(map(Counter, self._ordered.values()), Counter[str]())
        unknown = "it has no Ready node, and nothing gives its cpu and memory"
        return [
            each._replace(
                size=each.size + ordered[each.name],
                problem=each.problem or ("" if each.name in templates else unknown),
            )
            for each in groups
        ]

    def _order(self, request: Request, plan: Plan, lines: Sequence[Line]) -> ScaleUp:
        # A status is written once from each version, so that names the order.
        deadline = int(self._now + self._settings.node_provision_time) + 1
        order = Order(id=request.version, created=int(self._now), deadline=deadline, groups=tuple(lines))
        return ScaleUp(progress(order), plan, order, order.deadline)


def verdict_with_order(snapshot: Snapshot, state: RequestState, order: Order | None, now: float) -> Status:
    """The request's next status, with what has become of its order. `order` is a new or changed one."""
    nodes, waited_for, booking = snapshot.objects(NODES), open_order(state.request), state.booking
    used = []
    if waited_for and booking.sets and not booking.roomless:
        kept = {node.name for node in arrivals(snapshot)}
        booked = filter(None, map(nodes.get, {slot.node for slot in booking.slots}))
        used = [node for node in booked if node.name in kept or node.created >= waited_for.created]
    status = verdict(state._replace(reason=SCALED_UP) if used else state, nodes, now)
    if status.holds(PROVISIONED):
        order = waited_for and delivered(waited_for, used)
    elif status.ends:
        order = None
    return status._replace(details=with_order(status.details, order)) if order else status
