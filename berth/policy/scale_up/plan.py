"""Plans the nodes that a request needs beyond the free room: all of them, or none.

Pod sets are taken hardest first. For each, every group is tried by filling new nodes one at a time, and the
one that wastes least is chosen. The plan is then checked by the very search that will book the real nodes.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from berth.model.requests.booking import PodSet, Slot, slot_id, stand_in
from berth.model.requests.request import Request
from berth.placement.bookings.arrivals import ready_nodes
from berth.placement.bookings.domains import sharing_domain, with_domains
from berth.placement.bookings.fitting import Fit, Miss, fit
from berth.placement.placer import Placement, Placer, occupy
from berth.placement.time_limit import check_time
from berth.policy.scale_up.packing import Packer, Step, Waiting
from berth.policy.scale_up.templates import Template

MOST_NODES = 5000
_CHECKS = 3


class Plan(NamedTuple):
    counts: Mapping[str, int]
    """How many nodes to order from each group."""
    sets: tuple[PodSet, ...]
    slots: list[Slot]
    """Those that are to go on new nodes have no room."""
    placements: list[Placement]
    """The free room that it uses."""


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
        if short > sum(room[each.group] * each.copies(miss.sets[index].shape) for each in templates):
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
            check_time()
            waiting.setdefault(slot.set, []).append(
                stand_in(self.request, miss.sets[slot.set].shape, slot.name)
            )
        order = sorted(
            waiting, key=lambda index: sum(each.copies(miss.sets[index].shape) for each in self.templates)
        )
        waiting = _without({index: waiting[index] for index in order}, placed)
        while waiting:
            check_time()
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

    def _best_step(self, sets: tuple[PodSet, ...], index: int, waiting: Waiting) -> Step | None:
        steps = []
        for template in self.templates:
            had = self.counts[template.group]
            most = min(self.room[template.group] - had, MOST_NODES - self.counts.total())
            with self.snapshot.what_if():
                steps.append(Packer(self.placer, template).step(sets, index, waiting, had, most))
        return min(filter(None, steps), key=lambda step: (step.cost, step.template.group), default=None)

    def _with_domains(self, miss: Miss, held: Sequence[Placement]) -> tuple[PodSet, ...]:
        """A set is tied to the domain in which it holds free room."""
        set_of = {slot_id(self.request.uid, slot.name): slot.set for slot in self.wanted}
        sets, nodes = list(miss.sets), self.snapshot.nodes
        for hold in (each.hold for each in held):
            index, node = set_of[hold.id], nodes.nodes[nodes.row_of[hold.node]]
            if node and sets[index].topology:
                sets[index] = sets[index]._replace(domain=node.labels[sets[index].topology])
        return tuple(sets)


def _worth_keeping(request: Request, slots: Sequence[Slot], miss: Miss) -> list[Placement]:
    """Sets that must share a domain, and are short, may have to go to another."""
    sets = miss.sets
    short = {each for index in miss.short if sets[index].topology for each in sharing_domain(sets, index)}
    moving = {slot_id(request.uid, slot.name) for slot in slots if slot.set in short}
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
    return Plan(counts, with_domains(sets, {}), slots, list(held))
