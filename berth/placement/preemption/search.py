"""Finds the nodes on which evictions would make room for a pod, and the fewest victims on each.

One pass over all nodes, with the amounts of all lower-priority pods taken off, settles most of them. A node
is filtered on its own only if such a pod affects a rule other than by its amounts, and evicting it may help.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from berth.model.cures import BOUND, RELEASED
from berth.model.hold import Hold, HoldState
from berth.model.pod import Pod
from berth.model.victims import undeletable_id
from berth.placement.arrays import Counts, Mask, Totals
from berth.placement.filtering import Cause, Verdict, filter_nodes
from berth.placement.nodes import NodeTable
from berth.placement.nominees import HoldsByShape, room_for
from berth.placement.preemption.budgets import Budgets
from berth.placement.profile import rules_for
from berth.placement.rule import Reason
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import paced

PLUGIN = "DefaultPreemption"
MOST_CANDIDATES = 100
"""How many are compared, as upstream does at least. More are if every one so far breaks a budget."""
_NOT_HELPFUL = Reason("PreemptionNotHelpful", "Preemption is not helpful for scheduling")
_NO_VICTIMS = Reason("NoVictims", "No preemption victims found for incoming pod")
_UNDELETABLE = Reason("UndeletableVictim", "node(s) had a victim that the API server refused to delete")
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


class Candidate(NamedTuple):
    """A node on which evictions would make room."""

    node: str
    victims: list[Hold]
    """The pods that would be evicted for this pod's sake."""
    leaving: list[Hold]
    """The pods that were chosen as victims before, and the kept slots, whose room it needs or may need."""
    violations: int

    @property
    def cost(self) -> tuple[float, ...]:
        """Upstream's order: broken budgets, top priority, sum of priorities, number, running time lost."""
        if not self.victims:
            return (0, -inf)
        priorities = [hold.pod.shape.priority for hold in self.victims]
        _, started, _ = min(map(importance, self.victims))
        total = sum(priority - _LOWEST_PRIORITY for priority in priorities)
        return self.violations, max(priorities), total, len(priorities), -started


def importance(hold: Hold) -> tuple[int, float, str]:
    """Sorts the pod that most deserves to stay first. One that has not started counts as the newest."""
    return -hold.pod.shape.priority, hold.pod.started or inf, hold.id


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
        self._note(PLUGIN, _NOT_HELPFUL, nodes.present & ~self._helpful)
        if not self._helpful.any():
            return []
        view = snapshot.view(Tiers)
        if any(view.being_bound_below(pod.shape.priority)):
            self.cures.add(BOUND)
        tiers = view.below(pod.shape.priority)
        occupied = self._helpful & (sum(tier.used["pods"] for tier in tiers) > 0)
        self._note(PLUGIN, _NO_VICTIMS, self._helpful & ~occupied)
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

        with _without_amounts(nodes, {each: self._spare[each] + wanted[each] - room[each] for each in room}):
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
        staying, leaving, others = self._by_fate(lower)
        protected = budgets.broken_by([hold for hold in others if not hold.kept])
        others.sort(key=lambda hold: (hold.kept, hold.id not in protected))
        spare = {resource: int(amounts[row]) for resource, amounts in self._spare.items()}
        with snapshot.what_if():
            if any(hold.id in self._affecting for hold in lower) and not self._fits_without(lower, row):
                return None
            if not all(self._spares(hold, row, spare) for hold in staying):
                self._note(PLUGIN, _UNDELETABLE, snapshot.nodes.only(row))
                self.cures.add(RELEASED)
                return None
            victims = [hold for hold in paced(others) if not self._spares(hold, row, spare)]
        leaving += [hold for hold in victims if hold.kept]
        victims = [hold for hold in victims if not hold.kept]
        violations = sum(hold.id in protected for hold in victims)
        return Candidate(snapshot.nodes.names[row], victims, leaving, violations)

    def _by_fate(self, lower: list[Hold]) -> tuple[list[Hold], list[Hold], list[Hold]]:
        """Those that cannot be deleted, those that leave anyway, and the others by importance."""
        staying, leaving, others = [], [], []
        for hold in lower:
            if undeletable_id(hold.id) in self._snapshot.nominations and not hold.pod.terminating:
                staying.append(hold)
            elif hold.id in self._leaving_anyway:
                leaving.append(hold)
            else:
                others.append(hold)
        return staying, leaving, sorted(others, key=importance)

    def _fits_without(self, holds: list[Hold], row: int) -> bool:
        for hold in paced(holds):
            self._snapshot.drop_hold(hold.id)
        verdict = filter_nodes(self._snapshot, self._pod, self._snapshot.nodes.only(row))
        for rule, reason, nodes, _ in verdict.rejections:
            self._note(rule.plugin, reason, nodes)
            self.cures |= rule.cures
        return bool(verdict.feasible[row])

    def _spares(self, hold: Hold, row: int, spare: dict[str, int]) -> bool:
        if any(hold.amounts.get(resource, 0) > left for resource, left in spare.items()):
            return False
        if hold.id in self._affecting:
            self._snapshot.put_hold(hold)
            if not filter_nodes(self._snapshot, self._pod, self._snapshot.nodes.only(row)).feasible[row]:
                self._snapshot.drop_hold(hold.id)
                return False
        for resource in spare:
            spare[resource] -= hold.amounts.get(resource, 0)
        return True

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
def _without_amounts(nodes: NodeTable, freed: dict[str, Counts]) -> Iterator[None]:
    """Takes amounts off the totals for a while. Dropping their holds would cost a step for each pod."""
    for resource, amounts in freed.items():
        nodes.used[resource] = nodes.used[resource] - amounts
    try:
        yield
    finally:
        for resource, amounts in freed.items():
            nodes.used[resource] += amounts
