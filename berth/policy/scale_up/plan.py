"""Plans the nodes that a request needs beyond the free room: all of them, or none.

Pod sets are taken hardest first. For each, every group is tried by filling new nodes one at a time, and the
one that wastes least is chosen. The plan is then checked by the very search that will book the real nodes.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from berth.model.hold import HoldState, hold_for
from berth.model.pod import Pod
from berth.model.requests.booking import PodSet, Slot, slot_id, stand_in
from berth.model.requests.request import Request
from berth.placement.arrays import Mask
from berth.placement.bookings.arrivals import only, ready_nodes
from berth.placement.bookings.fitting import Fit, Miss, fit, occupy
from berth.placement.placer import Placement, Placer
from berth.placement.rules.resources import copies_fitting
from berth.policy.scale_up.templates import HOSTNAME, Template

MOST_NODES = 5000
_CHECKS = 3

Waiting = dict[int, list[Pod]]
"""The pods without room, by set."""
Load = dict[int, list[Placement]]
"""What one node takes, by set."""


class Plan(NamedTuple):
    counts: Mapping[str, int]
    """How many nodes to order from each group."""
    sets: tuple[PodSet, ...]
    slots: list[Slot]
    """Those that are to go on new nodes have no room."""
    placements: list[Placement]
    """The free room that it uses."""


class _Step(NamedTuple):
    cost: tuple[bool, bool, float, int]
    template: Template
    nodes: int
    placements: list[Placement]


def plan_nodes(
    placer: Placer,
    request: Request,
    wanted: Sequence[Slot],
    miss: Miss,
    templates: Sequence[Template],
    room: Mapping[str, int],
) -> Plan | None:
    """`miss` is the best try on free room, and `room` what each group may grow by."""
    for index, short in miss.short.items():
        if short > sum(room[each.group] * _copies(each, miss.sets[index]) for each in templates):
            return None
    with placer.snapshot.what_if():
        return _Search(placer, request, wanted, templates, room).run(miss)


def free_room_only(request: Request, wanted: Sequence[Slot], miss: Miss) -> Plan:
    """The plan when an autoscaler chooses the nodes."""
    return _plan({}, request, miss.sets, wanted, _worth_keeping(request, wanted, miss))


class _Search:
    def __init__(
        self,
        placer: Placer,
        request: Request,
        wanted: Sequence[Slot],
        templates: Sequence[Template],
        room: Mapping[str, int],
    ) -> None:
        self.placer, self.snapshot = placer, placer.snapshot
        self.request, self.wanted = request, wanted
        self.templates, self.room = templates, room
        self.counts = Counter[str]()
        self.new: set[str] = set()

    def run(self, miss: Miss) -> Plan | None:
        held: list[Placement] = []
        rest = list(self.wanted)
        for _ in range(_CHECKS):
            before = self.counts.copy()
            with self.snapshot.what_if():
                placed = self._cover(miss, rest)
            if placed is None:
                return None
            for template in self.templates:
                for number in range(before[template.group], self.counts[template.group]):
                    self.new.add(template.add(self.snapshot, number))
            free = [each for each in placed if each.hold.node not in self.new]
            occupy(self.snapshot, free)
            held += free
            plan = _plan(dict(self.counts), self.request, self._with_domains(miss, held), self.wanted, held)
            rest = [slot for slot in plan.slots if not slot.node]
            found = fit(self.placer, self.request, plan.sets, rest, ready_nodes(self.snapshot))
            if isinstance(found, Fit):
                return plan if self.counts else None
            miss = found
        return None

    def _cover(self, miss: Miss, rest: Sequence[Slot]) -> list[Placement] | None:
        """Adds nodes until every pod has room. None if the groups cannot give that."""
        placed = _worth_keeping(self.request, rest, miss)
        occupy(self.snapshot, placed)
        waiting: Waiting = {}
        for slot in rest:
            waiting.setdefault(slot.set, []).append(
                stand_in(self.request, miss.sets[slot.set].shape, slot.name)
            )
        order = sorted(
            waiting, key=lambda index: sum(_copies(each, miss.sets[index]) for each in self.templates)
        )
        waiting = _without({index: waiting[index] for index in order}, placed)
        while waiting:
            steps = (self._best_step(miss.sets, index, waiting) for index in waiting)
            if (step := next(filter(None, steps), None)) is None:
                return None
            for _ in range(step.nodes):
                step.template.add(self.snapshot, self.counts[step.template.group])
                self.counts[step.template.group] += 1
            occupy(self.snapshot, step.placements)
            placed += step.placements
            waiting = _without(waiting, step.placements)
        return placed

    def _best_step(self, sets: tuple[PodSet, ...], index: int, waiting: Waiting) -> _Step | None:
        steps = []
        for template in self.templates:
            with self.snapshot.what_if():
                steps.append(self._try(template, sets, index, waiting))
        return min(filter(None, steps), key=lambda step: (step.cost, step.template.group), default=None)

    def _try(
        self, template: Template, sets: tuple[PodSet, ...], index: int, waiting: Waiting
    ) -> _Step | None:
        """Adds nodes of one group for one set, and fills what they have left with pods of the others."""
        snapshot, group, key = self.snapshot, template.group, sets[index].topology
        most = min(self.room[group] - self.counts[group], MOST_NODES - self.counts.total())
        others = (each for each in waiting if each != index and not sets[each].topology)
        left = {each: list(waiting[each]) for each in (index, *others)}
        placed: list[Placement] = []
        if key == HOSTNAME:
            most = min(most, 1) if len(left[index]) == sets[index].size else 0
        elif key:
            domain = template.node.labels.get(key)
            is_tied = len(left[index]) < sets[index].size
            if domain is None or (is_tied and domain != sets[index].domain):
                return None
            placed += self._fill(
                left[index], ready_nodes(snapshot) & snapshot.nodes.label(key).among([domain])
            )
        names: list[str] = []
        load: Load = {}
        while left[index] and len(names) < most:
            name = template.add(snapshot, self.counts[group] + len(names))
            load = self._repeat(load, left, name) or {
                each: self._fill(left[each], only(snapshot, [name])) for each in left
            }
            if not load[index]:
                break  # what other sets put on this node is not part of the step
            names.append(name)
            placed += chain.from_iterable(load.values())
        if not names or (key and left[index]):
            return None
        unused = self._unused(template, names)
        idles_devices = any("/" in name and share == 1 for name, share in unused.items())
        cost = (idles_devices, bool(left[index]), round(sum(unused.values()), 6), len(names))
        return _Step(cost, template, len(names), placed)

    def _fill(self, pods: list[Pod], nodes: Mask) -> list[Placement]:
        """Places as many as fit there, and takes them off the list."""
        most = int(copies_fitting(self.snapshot, pods[0])[nodes].sum()) if pods else 0
        placed = [each for _, each in self.placer.place(pods[:most], nodes) if isinstance(each, Placement)]
        del pods[: len(placed)]
        return placed

    def _repeat(self, load: Load, left: Waiting, node: str) -> Load:
        """Fills the node like the last one, if only sums decided that and enough pods are left."""
        for index, placements in load.items():
            if len(left[index]) < len(placements) or any(each.coupled for each in placements):
                return {}
        again: Load = {}
        for index, placements in load.items():
            pods = left[index][: len(placements)]
            del left[index][: len(placements)]
            again[index] = [Placement(hold_for(pod, node, HoldState.SLOT), False) for pod in pods]
            occupy(self.snapshot, again[index])
        return again

    def _unused(self, template: Template, names: Sequence[str]) -> dict[str, float]:
        """The share of the nodes' cpu, memory and devices that would be idle."""
        nodes = only(self.snapshot, names)
        return {
            name: int(self.snapshot.nodes.free(name)[nodes].sum()) / (amount * len(names))
            for name, amount in template.node.allocatable.items()
            if amount and (name in ("cpu", "memory") or "/" in name)
        }

    def _with_domains(self, miss: Miss, held: Sequence[Placement]) -> tuple[PodSet, ...]:
        """A set is tied to the domain in which it holds free room."""
        set_of = {slot_id(self.request.uid, slot.name): slot.set for slot in self.wanted}
        sets, nodes = list(miss.sets), self.snapshot.nodes
        for hold in (each.hold for each in held):
            index, node = set_of[hold.id], nodes.nodes[nodes.row_of[hold.node]]
            if node and sets[index].topology:
                sets[index] = sets[index]._replace(domain=node.labels[sets[index].topology])
        return tuple(sets)


def _copies(template: Template, pod_set: PodSet) -> int:
    """How many of the set's pods an empty node has the resources for."""
    has = template.node.allocatable
    return min(has.get(name, 0) // amount for name, amount in pod_set.shape.requests.items() if amount)


def _worth_keeping(request: Request, slots: Sequence[Slot], miss: Miss) -> list[Placement]:
    """A set that must share a domain, and is short, may have to go to another."""
    moving = {
        slot_id(request.uid, slot.name)
        for slot in slots
        if slot.set in miss.short and miss.sets[slot.set].topology
    }
    return [each for each in miss.placements if each.hold.id not in moving]


def _without(waiting: Waiting, placed: Sequence[Placement]) -> Waiting:
    done = {each.hold.id for each in placed}
    left = {index: [pod for pod in pods if pod.uid not in done] for index, pods in waiting.items()}
    return {index: pods for index, pods in left.items() if pods}


def _plan(
    counts: Mapping[str, int],
    request: Request,
    sets: tuple[PodSet, ...],
    wanted: Sequence[Slot],
    held: list[Placement],
) -> Plan:
    holds = {each.hold.id: each.hold for each in held}
    slots = [
        slot._replace(node=hold.node, takes=hold.takes)
        if (hold := holds.get(slot_id(request.uid, slot.name)))
        else slot
        for slot in wanted
    ]
    asked, holding = Counter(slot.set for slot in wanted), {slot.set for slot in slots if slot.node}
    untied = {index for index, count in asked.items() if count == sets[index].size} - holding
    sets = tuple(each._replace(domain=None) if index in untied else each for index, each in enumerate(sets))
    return Plan(counts, sets, slots, list(held))
