"""Runs the rules over all nodes, and words a refusal as kube-scheduler does."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from berth.model.hold import HoldState
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.nominees import Nominees
from berth.placement.profile import rules_for
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time, paced


class Refusal(NamedTuple):
    message: str
    cures: frozenset[str]


class Verdict(NamedTuple):
    feasible: Mask
    rejections: list[tuple[Rule, Rejection]]
    """Each narrowed to the nodes that passed every earlier rule."""
    objection: tuple[Rule, str] | None = None


def judge(snapshot: Snapshot, pod: Pod, within: Mask | None = None) -> Verdict:
    """Which nodes, of those `within`, can take the pod, and why the others cannot.

    A node must pass with the nominees in their places, and without them: they may never come.
    """
    rules = rules_for(snapshot, pod.shape)
    if not snapshot.nominations or not (rivals := snapshot.view(Nominees).rivals(pod)):
        return _apply_rules(snapshot, pod, within, rules)
    with snapshot.what_if():
        for rival in paced(rivals):
            snapshot.put_hold(rival._replace(state=HoldState.BINDING, takes={}))
        among_them = _apply_rules(snapshot, pod, within, rules)
    alone = _apply_rules(snapshot, pod, among_them.feasible, rules)
    return Verdict(
        alone.feasible, among_them.rejections + alone.rejections, alone.objection or among_them.objection
    )


def _apply_rules(snapshot: Snapshot, pod: Pod, within: Mask | None, rules: Sequence[Rule]) -> Verdict:
    check_time()
    feasible = snapshot.nodes.present.copy() if within is None else snapshot.nodes.present & within
    for rule in rules:
        if reason := rule.objection(snapshot, pod):
            return Verdict(np.zeros_like(feasible), [], (rule, reason))
    found = []
    for rule in rules:
        candidates = feasible
        for rejection in rule.rejections(snapshot, pod, candidates):
            rejected = rejection.nodes & candidates
            if np.count_nonzero(rejected):  # several times quicker than any()
                found.append((rule, Rejection(rejection.reason, rejected, rejection.hopeless)))
                feasible = feasible & ~rejected
    return Verdict(feasible, found)


def rejudging(snapshot: Snapshot, pod: Pod, within: Mask | None) -> Callable[[Mask], Mask]:
    """A quick `judge` for as long as only such pods are placed: it repeats just the rules that couple them.

    Give it the nodes that still have room. It does not allow for nominees.
    """
    rules = rules_for(snapshot, pod.shape)
    coupling = [rule for rule in rules if rule.couples(snapshot, pod)]
    steady = _apply_rules(snapshot, pod, within, [rule for rule in rules if rule not in coupling]).feasible
    return lambda with_room: _apply_rules(snapshot, pod, steady & with_room, coupling).feasible


def is_coupled(snapshot: Snapshot, pod: Pod) -> bool:
    return any(rule.couples(snapshot, pod) for rule in rules_for(snapshot, pod.shape))


def refusal_of(snapshot: Snapshot, verdict: Verdict) -> Refusal:
    node_count = len(snapshot.objects(NODES))
    if verdict.objection:
        rule, reasons = verdict.objection
        cures = rule.cures
    else:
        counts = Counter[str]()
        for _, rejection in verdict.rejections:
            counts[rejection.reason] += int(np.count_nonzero(rejection.nodes))
        reasons = listed(counts)
        cures = frozenset({NODES.name}).union(*(rule.cures for rule, _ in verdict.rejections))
    if not node_count:
        return Refusal("no nodes available to schedule pods", cures | {NODES.name})
    return Refusal(f"0/{node_count} nodes are available: {reasons}.", cures)


def listed(counts: Counter[str]) -> str:
    # Sorted as text, counts included, as upstream does: "10 x" comes before "2 y".
    return ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
