"""Finds the nodes on which evictions would make room for a pod, and the fewest victims on each.

One pass over all nodes, with the amounts of all lower-priority pods taken off, settles most of them. A node
is filtered on its own only if such a pod affects a rule other than by its amounts, and evicting it may help.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from berth.model.cures import BOUND, GANGS, RELEASED
from berth.model.hold import Hold, HoldState
from berth.model.pod import Pod
from berth.model.victims import undeletable_id, victims_of
from berth.placement.arrays import Counts, Mask, Totals
from berth.placement.evictions import Evictions, stocks_for
from berth.placement.filtering import Cause, Verdict, filter_nodes
from berth.placement.gangs.gang import membership_of
from berth.placement.nodes import NodeTable
from berth.placement.nominees import HoldsByShape, Nominees, room_for
from berth.placement.preemption.budgets import Budgets
from berth.placement.preemption.sparing import Room, choose_victims, importance
from berth.placement.preemption.victim_gangs import VictimGangs
from berth.placement.profile import rules_for
from berth.placement.registry import PREEMPTION
from berth.placement.rule import Reason
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import paced

MOST_CANDIDATES = 100
"""How many are compared, as upstream does at least. More are if every one so far breaks a budget."""
_NOT_HELPFUL = Reason("PreemptionNotHelpful", "Preemption is not helpful for scheduling")
_NO_VICTIMS = Reason("NoVictims", "No preemption victims found for incoming pod")
_UNDELETABLE = Reason("UndeletableVictim", "node(s) had a victim that the API server refused to delete")
_GANG_STAYS = Reason("GangStays", "node(s) had a victim whose gang cannot be preempted whole")
_LOWEST_PRIORITY = -(2**31)


class Tier:
    def __init__(self, rows: int) -> None:
        self.used = Totals(rows)
        self.holds = HoldsByShape()


class Tiers(View):
    """What could be evicted, summed by priority. Bound pods, and room kept for their replacements."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._tiers: dict[int, Tier] = {}
        self._being_bound: dict[int, dict[str, Hold]] = {}

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        priority = hold.pod.shape.priority
        if hold.state is HoldState.BINDING:
            holds = self._being_bound.setdefault(priority, {})
            if sign > 0:
                holds[hold.id] = hold
            else:
                del holds[hold.id]
            if not holds:
                del self._being_bound[priority]
        elif hold.state is HoldState.BOUND or hold.kept:
            if priority not in self._tiers:
                self._tiers[priority] = Tier(self.snapshot.nodes.size)
            tier = self._tiers[priority]
            tier.used.add(row, hold.amounts, sign)
            tier.holds.add(hold, sign)
            if not tier.holds:
                del self._tiers[priority]

    def below(self, priority: int) -> list[Tier]:
        """Lowest first."""
        return [self._tiers[each] for each in sorted(self._tiers) if each < priority]

    def being_bound_below(self, priority: int) -> Iterator[Hold]:
        for each, holds in self._being_bound.items():
            if each < priority:
                yield from holds.values()


def is_evictable(hold: Hold, priority: int) -> bool:
    return (hold.state is HoldState.BOUND or hold.kept) and hold.pod.shape.priority < priority


def is_undeletable(snapshot: Snapshot, hold: Hold) -> bool:
    return undeletable_id(hold.id) in snapshot.nominations and not hold.pod.terminating


def victim_gangs(snapshot: Snapshot, preemptor: Pod, leaving: Collection[str]) -> VictimGangs:
    """A gang may go whole if each of its members could be a victim, and it is not the preemptor's."""
    own = preemptor.shape.gang and preemptor.shape.gang.key

    def may_go(hold: Hold) -> bool:
        is_lower = is_evictable(hold, preemptor.shape.priority)
        return is_lower and not is_undeletable(snapshot, hold) and membership_of(hold.pod).key != own

    return VictimGangs(snapshot, leaving, may_go)


def with_whole_gangs(snapshot: Snapshot, preemptor: Pod, victims: Iterable[str]) -> list[str]:
    """Adds the rest of each gang that these leave short. Another preemptor chose it, but may not evict it."""
    named, chosen, gangs = (
        dict.fromkeys(victims),
        snapshot.view(Nominees).victims,
        victim_gangs(snapshot, preemptor, ()),
    )
    for gang, lost in gangs.grouped(snapshot.holds[uid] for uid in named if uid in snapshot.holds).items():
        if not gang.may_go_whole or not (rest := gang.members.keys() & chosen.keys()):
            continue
        # A preemptor that names only some members counts on the same spare ones.
        parts = (rest.intersection(victims_of(each)) for each in snapshot.nominations.values())
        gone = {hold.id for hold in lost}.union(*(part for part in parts if len(part) < len(gang.members)))
        if not gang.can_lose([gang.members[uid] for uid in gone]):
            named |= dict.fromkeys(rest)
    return list(named)


class Candidate(NamedTuple):
    """A node on which evictions would make room."""

    node: str
    victims: list[Hold]
    """The pods that would be evicted for this pod's sake. A gang that goes whole may have some elsewhere."""
    leaving: list[Hold]
    """The pods that were chosen as victims before, and the kept slots, whose room it needs or may need."""
    violations: int
    whole_gangs: int

    @property
    def cost(self) -> tuple[float, ...]:
        """Upstream's order: broken budgets, top priority, sum of priorities, number, running time lost.

        The number of gangs that go whole comes before the sum.
        """
        if not self.victims:
            return (0, -inf)
        priorities = [hold.pod.shape.priority for hold in self.victims]
        _, started, _ = min(map(importance, self.victims))
        total = sum(priority - _LOWEST_PRIORITY for priority in priorities)
        return self.violations, max(priorities), self.whole_gangs, total, len(priorities), -started


class Search:
    """If it finds nothing, `causes` counts the nodes by why not, and `cures` says what could change that."""

    def __init__(
        self, snapshot: Snapshot, pod: Pod, verdict: Verdict, leaving_anyway: Collection[str]
    ) -> None:
        """The pods that are `leaving_anyway` are never spared, and cost nothing."""
        self.causes: list[Cause] = []
        self.cures: set[str] = set()
        self.breadth = 0
        """On at most how many nodes evictions would help."""
        self._snapshot, self._pod, self._leaving_anyway = snapshot, pod, leaving_anyway
        self._helpful = helpful_nodes(verdict)
        self._rules = rules_for(snapshot, pod.shape)
        self._stocks, self._gangs = stocks_for(snapshot, [pod]), victim_gangs(snapshot, pod, leaving_anyway)
        self._affecting: dict[str, Hold] = {}
        """The pods of lower priority that affect the pod's verdict other than by their amounts."""
        self._spare: dict[str, Counts] = {}
        """What each node would have left, with the pod on it and no pod of lower priority."""

    def best(self) -> Candidate | None:
        candidates = self.candidates()
        compared = list(islice(candidates, MOST_CANDIDATES))
        if all(each.violations for each in compared):
            for candidate in candidates:
                compared.append(candidate)
                if not candidate.violations:
                    break
        return min(compared, key=lambda each: (each.cost, each.node), default=None)

    def candidates(self) -> Iterator[Candidate]:
        """The most promising first."""
        rows = self._narrowed()
        self.breadth = len(rows)
        if rows:
            budgets = Budgets(self._snapshot, self._leaving_anyway)
            yield from filter(None, (self._try(row, budgets) for row in paced(rows)))

    def _narrowed(self) -> list[int]:
        snapshot, pod, nodes = self._snapshot, self._pod, self._snapshot.nodes
        self._note(PREEMPTION, _NOT_HELPFUL, nodes.present & ~self._helpful)
        if not self._helpful.any():
            return []
        view = snapshot.view(Tiers)
        if any(view.being_bound_below(pod.shape.priority)):
            self.cures.add(BOUND)
        tiers = view.below(pod.shape.priority)
        occupied = self._helpful & (sum(tier.used["pods"] for tier in tiers) > 0)
        self._note(PREEMPTION, _NO_VICTIMS, self._helpful & ~occupied)
        if not occupied.any():
            return []

        wanted, room = pod.shape.requests, room_for(snapshot, pod)
        self._spare = {resource: room[resource] - wanted[resource] for resource in room}
        shortage = np.sum([np.maximum(-spare, 0) / wanted[each] for each, spare in self._spare.items()], 0)
        tiers_needed = np.zeros(nodes.size, dtype=np.int64)
        for tier in paced(tiers):
            tiers_needed += np.minimum.reduce(list(self._spare.values())) < 0
            for resource, spare in self._spare.items():
                spare += tier.used[resource]
            self._affecting |= {hold.id: hold for hold in tier.holds.affecting(snapshot, pod, self._rules)}
        if pod.nominated in nodes.row_of:
            tiers_needed[nodes.row_of[pod.nominated]] = -1

        with without_amounts(nodes, {each: self._spare[each] + wanted[each] - room[each] for each in room}):
            verdict = filter_nodes(snapshot, pod, occupied)
        order = np.lexsort((shortage, tiers_needed))
        return list(order[self._promising(verdict, occupied)[order]].tolist())

    def _promising(self, verdict: Verdict, passing: Mask) -> Mask:
        """The nodes that passed, and those that may once their victims are gone. Notes why others fail."""
        snapshot, evictable = self._snapshot, list(self._affecting.values())
        affected = snapshot.nodes.named(hold.node for hold in evictable)
        unsure = np.zeros_like(passing)
        for rule in self._rules:
            foreseen = rule.after_evictions(snapshot, self._pod, evictable) if evictable else None
            for reason, nodes, _ in foreseen or ():
                if (failing := nodes & passing & affected).any():
                    self._note(rule.plugin, Reason.of(reason), failing)
                    self.cures |= rule.cures
                    passing = passing & ~failing
            candidates = passing
            for _, reason, nodes, unresolvable in (each for each in verdict.rejections if each.rule is rule):
                self.cures |= rule.cures
                final = ~affected | rule.sums | (foreseen is None and unresolvable)
                self._note(rule.plugin, reason, nodes & candidates & final)
                unsure |= nodes & candidates & ~final
                passing = passing & ~nodes
        return (passing & verdict.feasible) | unsure

    def _try(self, row: int, budgets: Budgets) -> Candidate | None:
        """Takes away every pod of lower priority, then spares each that still leaves room."""
        snapshot = self._snapshot
        lower = [
            hold for hold in snapshot.holds_at[row].values() if is_evictable(hold, self._pod.shape.priority)
        ]
        staying, leaving, others = self._partition(lower)
        self._gangs.grouped(others)  # before their members are taken away
        node, evictions = snapshot.nodes.names[row], Evictions(snapshot, self._stocks)
        spare = {resource: int(amounts[row]) for resource, amounts in self._spare.items()}
        room = Room({node: spare}, self._affecting, evictions, lambda _: self._verdict_on(row).feasible[row])
        with snapshot.what_if():
            if any(hold.id in self._affecting for hold in lower):
                evictions.evict(hold.id for hold in lower)
                if not self._passes(row):
                    return None
            if not all(map(room.put_back, staying)):
                self._note(PREEMPTION, _UNDELETABLE, snapshot.nodes.only(row))
                self.cures.add(RELEASED)
                return None
            found = choose_victims(room, others, self._gangs, budgets)
        if found is None:
            self._note(PREEMPTION, _GANG_STAYS, snapshot.nodes.only(row))
            self.cures |= {RELEASED, BOUND, GANGS}
            return None
        leaving += [hold for hold in found.holds if hold.kept]
        victims = [hold for hold in found.holds if not hold.kept]
        return Candidate(node, victims, leaving, found.violations, found.whole_gangs)

    def _partition(self, lower: list[Hold]) -> tuple[list[Hold], list[Hold], list[Hold]]:
        """Those that cannot be deleted, those that leave anyway, and the others."""
        staying, leaving, others = [], [], []
        for hold in lower:
            if is_undeletable(self._snapshot, hold):
                staying.append(hold)
            elif hold.id in self._leaving_anyway:
                leaving.append(hold)
            else:
                others.append(hold)
        return staying, leaving, others

    def _verdict_on(self, row: int) -> Verdict:
        return filter_nodes(self._snapshot, self._pod, self._snapshot.nodes.only(row))

    def _passes(self, row: int) -> bool:
        """Notes why not."""
        verdict = self._verdict_on(row)
        for rule, reason, nodes, _ in verdict.rejections:
            self._note(rule.plugin, reason, nodes)
            self.cures |= rule.cures
        return bool(verdict.feasible[row])

    def _note(self, plugin: str, reason: Reason, nodes: Mask) -> None:
        if count := int(np.count_nonzero(nodes)):
            self.causes.append(Cause(plugin, reason, count))


def helpful_nodes(verdict: Verdict) -> Mask:
    """The nodes that were refused only for reasons that evictions might remove."""
    refused, unresolvable = np.zeros_like(verdict.feasible), np.zeros_like(verdict.feasible)
    for rejection in verdict.rejections:
        refused |= rejection.nodes
        unresolvable |= rejection.nodes & rejection.unresolvable
    return refused & ~unresolvable


@contextmanager
def without_amounts(nodes: NodeTable, freed: dict[str, Counts]) -> Iterator[None]:
    """Takes amounts off the totals for a while. Dropping their holds would cost a step for each pod."""
    for resource, amounts in freed.items():
        nodes.used[resource] = nodes.used[resource] - amounts
    try:
        yield
    finally:
        for resource, amounts in freed.items():
            nodes.used[resource] += amounts
