"""Finds the cheapest evictions that make room for a pod.

One judgement over all nodes, with the amounts of lower-priority pods taken off, settles most of them. A node
is judged on its own only if it has such a pod that is entangled with this one, and evicting that might help.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np

from berth.model.cures import BOUND
from berth.model.hold import Hold
from berth.model.pod import Pod
from berth.placement.arrays import Counts, Mask
from berth.placement.filtering import Verdict, judge
from berth.placement.nodes import NodeTable
from berth.placement.preemption.budgets import Budgets
from berth.placement.preemption.candidate import Candidate, importance
from berth.placement.preemption.reach import Reach
from berth.placement.preemption.tiers import Tiers, is_evictable
from berth.placement.rule import Rule
from berth.placement.rules.devices import Devices
from berth.placement.rules.pod_affinity import NO_COMPANION, PodAffinity
from berth.placement.rules.pod_anti_affinity import OthersAntiAffinity, PodAntiAffinity
from berth.placement.rules.resources import Resources, room_for
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

MOST_CANDIDATES = 100
"""How many are compared, as upstream does at least. More are if every one so far breaks a budget."""


class Search:
    """If it finds nothing, `reasons` counts the nodes by why not, and `cures` says what could change that."""

    def __init__(self, snapshot: Snapshot, pod: Pod, verdict: Verdict, doomed: Collection[str]) -> None:
        """The `doomed` pods are leaving anyway: they are never spared, and cost nothing."""
        self.reasons = Counter[str]()
        self.cures: set[str] = set()
        self.breadth = 0
        """On at most how many nodes evictions would help."""
        self._snapshot, self._pod, self._doomed = snapshot, pod, doomed
        self._helpful = helpful_nodes(verdict)
        self._entangled: dict[str, Hold] = {}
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
            budgets = Budgets(self._snapshot, self._doomed)
            yield from filter(None, (self._try(row, budgets) for row in paced(rows)))

    def _narrowed(self) -> list[int]:
        snapshot, pod, nodes = self._snapshot, self._pod, self._snapshot.nodes
        self._note("Preemption is not helpful for scheduling", nodes.present & ~self._helpful)
        if not self._helpful.any():
            return []
        view = snapshot.view(Tiers)
        if view.is_binding_below(pod.shape.priority):
            self.cures.add(BOUND)
        tiers = view.below(pod.shape.priority)
        occupied = self._helpful & (sum(tier.used["pods"] for tier in tiers) > 0)
        self._note("No preemption victims found for incoming pod", self._helpful & ~occupied)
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
            self._entangled |= {hold.id: hold for hold in tier.holds.entangled_with(snapshot, pod.shape)}
        if pod.nominated in nodes.row_of:
            tiers_needed[nodes.row_of[pod.nominated]] = -1

        with _relieved(nodes, {each: self._spare[each] + wanted[each] - room[each] for each in room}):
            verdict = judge(snapshot, pod, occupied)
        order = np.lexsort((shortage, tiers_needed))
        return list(order[self._unsettled(verdict)[order]].tolist())

    def _unsettled(self, verdict: Verdict) -> Mask:
        """The nodes that passed, and those that may once their entangled pods are gone. Notes the others."""
        nodes = self._snapshot.nodes
        entangled = nodes.named(hold.node for hold in self._entangled.values())
        reach = Reach(self._snapshot, self._pod.shape, list(self._entangled.values()))
        deserted = entangled & reach.deserted()
        reaching_affinity, unsettled = verdict.feasible, verdict.feasible
        for rule, rejection in verdict.rejections:
            self.cures |= rule.cures
            rejected = rejection.nodes
            if isinstance(rule, PodAffinity | PodAntiAffinity | OthersAntiAffinity | Devices):
                reaching_affinity, rejected = reaching_affinity | rejected, rejected & ~deserted
            if not _is_final(rule, rejection.hopeless):
                unsettled = unsettled | (rejected & entangled & ~reach.still_failing(rule))
            self._note(rejection.reason, rejected & ~unsettled)
        if (deserted := deserted & reaching_affinity).any():
            self._note(NO_COMPANION, deserted)
            self.cures |= PodAffinity.cures
        return unsettled & ~deserted

    def _try(self, row: int, budgets: Budgets) -> Candidate | None:
        """Takes away every pod of lower priority, then spares each that still leaves room."""
        snapshot = self._snapshot
        lower = [
            hold for hold in snapshot.holds_at[row].values() if is_evictable(hold, self._pod.shape.priority)
        ]
        leaving = [hold for hold in lower if hold.id in self._doomed]
        others = sorted((hold for hold in lower if hold.id not in self._doomed), key=importance)
        protected = budgets.broken_by(others)
        others.sort(key=lambda hold: hold.id not in protected)
        spare = {resource: int(amounts[row]) for resource, amounts in self._spare.items()}
        with snapshot.what_if():
            if any(hold.id in self._entangled for hold in lower) and not self._fits_without(lower, row):
                return None
            victims = [hold for hold in paced(others) if not self._spares(hold, row, spare)]
        violations = sum(hold.id in protected for hold in victims)
        return Candidate(snapshot.nodes.names[row], victims, leaving, violations)

    def _fits_without(self, holds: list[Hold], row: int) -> bool:
        for hold in paced(holds):
            self._snapshot.drop_hold(hold.id)
        verdict = judge(self._snapshot, self._pod, self._snapshot.nodes.only(row))
        for rule, rejection in verdict.rejections:
            self._note(rejection.reason, rejection.nodes)
            self.cures |= rule.cures
        return bool(verdict.feasible[row])

    def _spares(self, hold: Hold, row: int, spare: dict[str, int]) -> bool:
        if any(hold.amounts.get(resource, 0) > left for resource, left in spare.items()):
            return False
        if hold.id in self._entangled:
            self._snapshot.put_hold(hold)
            if not judge(self._snapshot, self._pod, self._snapshot.nodes.only(row)).feasible[row]:
                self._snapshot.drop_hold(hold.id)
                return False
        for resource in spare:
            spare[resource] -= hold.amounts.get(resource, 0)
        return True

    def _note(self, reason: str, nodes: Mask) -> None:
        if count := int(np.count_nonzero(nodes)):
            self.reasons[reason] += count


def helpful_nodes(verdict: Verdict) -> Mask:
    """The nodes that were refused only for reasons that evictions might remove."""
    refused, hopeless = np.zeros_like(verdict.feasible), np.zeros_like(verdict.feasible)
    for _, rejection in verdict.rejections:
        refused |= rejection.nodes
        hopeless |= rejection.nodes & rejection.hopeless
    return refused & ~hopeless


def _is_final(rule: Rule, hopeless: Mask | bool) -> bool:
    """Whether a rejection outlasts the entangled pods. Losing its last peer frees a self-affine pod."""
    return isinstance(rule, Resources) or (hopeless is True and not isinstance(rule, PodAffinity))


@contextmanager
def _relieved(nodes: NodeTable, freed: dict[str, Counts]) -> Iterator[None]:
    """Takes amounts off the totals for a while. Dropping their holds would cost a step for each pod."""
    for resource, amounts in freed.items():
        nodes.used[resource] = nodes.used[resource] - amounts
    try:
        yield
    finally:
        for resource, amounts in freed.items():
            nodes.used[resource] += amounts
