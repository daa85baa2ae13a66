"""Estimates where evictions would help a gang, and puts the possible ones in the order to try them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from berth.model.hold import Hold
from berth.model.requests.booking import PodSet, stand_in
from berth.model.requests.request import Request
from berth.placement.arrays import Counts, Scores
from berth.placement.bookings.domains import Domains
from berth.placement.bookings.fitting import Miss, bookable
from berth.placement.evictions import stock_rules, stocks_for
from berth.placement.filtering import eligible
from berth.placement.nominees import copies_fitting, room_for
from berth.placement.preemption.budgets import Budgets
from berth.placement.preemption.search import Tiers, without_amounts
from berth.placement.preemption.victim_gangs import VictimGangs
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced


class Cost(NamedTuple):
    runs: bool
    """Whether a pod would be evicted. False for room that is only kept for a replacement."""
    breaks_budget: bool
    priority: int
    is_whole_gang: bool
    place: float
    """Among equals."""


class Step(NamedTuple):
    """A whole gang, or else those pods of one node that cost the same."""

    cost: Cost
    holds: Sequence[Hold]


class Prospects(NamedTuple):
    rows: Sequence[int] = ()
    """The nodes on which evictions may help, the most promising first."""
    lacking: int = 0
    """How many members found no room."""
    worth: Callable[[Hold], float] = lambda _: 0
    """Roughly for how many members a pod's eviction makes room."""

    def steps(self, holds: Sequence[Hold], gangs: VictimGangs, budgets: Budgets) -> list[Step]:
        """The cheapest first. The pods are in the order of their nodes."""
        steps, needed = [], set[str]()
        for gang, here in paced(gangs.grouped(holds).items()):
            surplus = gang.surplus_among(sorted(here, key=lambda hold: not self.worth(hold)))
            needed |= {hold.id for hold in here} - {hold.id for hold in surplus}
            if gang.may_go_whole and len(surplus) < len(here):
                members, worth = list(gang.members.values()), sum(map(self.worth, here))
                priority = max(hold.pod.shape.priority for hold in members)
                # The smallest gang that is enough by itself. If none is, the largest, so that few go.
                place = -1 / len(members) if worth >= self.lacking else 1 / (1 + worth)
                steps.append(
                    Step(Cost(True, bool(budgets.broken_by(members)), priority, True, place), members)
                )
        singles = [hold for hold in holds if hold.id not in needed]
        protected = budgets.broken_by(hold for hold in singles if not hold.kept)
        places, by_cost = dict[str, int](), dict[Cost, list[Hold]]()
        for hold in paced(singles):
            place = places.setdefault(hold.node, len(places))
            cost = Cost(not hold.kept, hold.id in protected, hold.pod.shape.priority, False, place)
            by_cost.setdefault(cost, []).append(hold)
        return sorted([*steps, *map(Step._make, by_cost.items())], key=lambda step: step.cost)


def prospects_for(
    snapshot: Snapshot, request: Request, sets: Sequence[PodSet], miss: Miss, priority: int
) -> Prospects:
    """With no rows if the amounts of all pods of lower priority would not be enough.

    `sets` has all the pods that may make up the minimum, and `miss` those that were tried.
    """
    nodes, tiers = snapshot.nodes, snapshot.view(Tiers).below(priority)
    names = {name for each in sets for name in each.shape.requests}
    usable, fitting = np.zeros_like(nodes.present), 0
    with without_amounts(nodes, {name: np.sum([tier.used[name] for tier in tiers], 0) for name in names}):
        for each in paced(sets):
            pod = stand_in(request, each.shape, "probe")
            copies = copies_fitting(snapshot, pod) * (eligible(snapshot, pod) & bookable(snapshot, each))
            usable |= copies > 0
            fitting += min(int(_in_domain(snapshot, each, copies).max(initial=0)), each.size)
    lowest = np.full(nodes.size, len(tiers))
    for number, tier in reversed(list(enumerate(tiers))):
        lowest[tier.used["pods"] > 0] = number
    occupied = usable & (lowest < len(tiers))
    if fitting < sum(each.size for each in miss.sets) or not occupied.any():
        return Prospects()

    pod_set = miss.sets[max(miss.short, key=miss.short.__getitem__)]
    pod = stand_in(request, pod_set.shape, "probe")
    free = {
        name: np.maximum(room, 0) / pod.shape.requests[name] for name, room in room_for(snapshot, pod).items()
    }
    stocks = stocks_for(snapshot, [pod]) if eligible(snapshot, pod).any() else []
    nearness = (
        np.minimum.reduce([*free.values(), *(each.supply(snapshot, pod).free for each in stocks)]) * usable
    )
    begun, whole = np.modf(nearness)
    order = np.lexsort((-begun, -_in_domain(snapshot, pod_set, whole), lowest))
    scarcest = min(free, key=lambda name: free[name][usable].sum())
    rules = stock_rules(snapshot, pod)

    def worth(hold: Hold) -> float:
        if rules:
            return any(rule.affected_by(snapshot, pod, hold.pod.shape) for rule in rules)
        return hold.amounts.get(scarcest, 0) / pod.shape.requests[scarcest]

    return Prospects(order[occupied[order]].tolist(), sum(miss.short.values()), worth)


def _in_domain(snapshot: Snapshot, pod_set: PodSet, copies: Counts) -> Scores:
    """For each node, the sum over the domain that the set would have there."""
    nodes, label = snapshot.nodes, pod_set.topology
    domains = Domains.of(nodes, label) if label else Domains.whole_cluster(nodes)
    sums: Scores = np.append(domains.sums(copies), 0)[domains.numbers]
    return sums
