"""Runs a pod's rules over all nodes. A refusal is data, and is put in kube-scheduler's words last."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from berth.model.cures import PLACED
from berth.model.hold import NOTHING, HoldState
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.model.shape import digest
from berth.placement.arrays import Mask
from berth.placement.nominees import Nominees
from berth.placement.profile import rules_for
from berth.placement.rule import Reason, Rule
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time, paced


class Rejected(NamedTuple):
    """A rule's rejection, narrowed to the nodes that passed every earlier rule."""

    rule: Rule
    reason: Reason
    nodes: Mask
    unresolvable: Mask | bool


class Verdict(NamedTuple):
    feasible: Mask
    rejections: list[Rejected]
    pre_filter: tuple[Rule, Reason] | None = None
    """What ruled out every node before any was filtered."""


class Cause(NamedTuple):
    plugin: str
    reason: Reason
    nodes: int = 0
    """How many it rules out. 0 if it is not about particular nodes."""


class Refusal(NamedTuple):
    outright: Reason | str | None
    """Why the pod was refused before any rule ran, if it was."""
    cures: frozenset[str]
    causes: tuple[Cause, ...] = ()
    nodes: int = 0
    """How many the cluster has."""
    remarks: tuple[Reason, ...] = ()
    """From the rules' `post_filter`."""
    preemption: tuple[Cause, ...] = ()
    """Why preemption does not help."""

    @property
    def gist(self) -> str:
        """The same for refusals that differ only in their counts, which change with every pod placed."""
        causes = (sorted({cause[:2] for cause in each}) for each in (self.causes, self.preemption))
        return digest(self.outright, *causes, self.remarks).hex()

    @property
    def message(self) -> str:
        if self.outright:
            return str(self.outright)
        if not self.nodes:
            return "no nodes available to schedule pods"
        available = f"0/{self.nodes} nodes are available"
        postscript = list(map(str, self.remarks))
        if self.preemption:
            why = _listed(self.preemption)
            postscript.append(
                f"preemption: {available}: {why}." if self.preemption[0].nodes else f"preemption: {why}"
            )
        return f"{available}: {_listed(self.causes)}. {', '.join(postscript)}".rstrip()


def filter_nodes(
    snapshot: Snapshot,
    pod: Pod,
    within: Mask | None = None,
    rules: Sequence[Rule] | None = None,
    *,
    in_slot: bool = False,
) -> Verdict:
    """Which nodes, of those `within`, can take the pod, and why the others cannot.

    A node must pass with the nominees in their places, and without them: they may never come.
    What they keep of a stock is not kept from a pod `in_slot`, whose slot has had its own all along.
    """
    rules = rules_for(snapshot, pod.shape) if rules is None else rules
    if not snapshot.nominations or not (rivals := snapshot.view(Nominees).rivals(pod, rules)):
        return _run(snapshot, pod, within, rules)
    with snapshot.what_if():
        for rival in paced(rivals):
            snapshot.put_hold(
                rival._replace(state=HoldState.BINDING, takes=NOTHING if in_slot else rival.takes)
            )
        among_them = _run(snapshot, pod, within, rules)
    alone = _run(snapshot, pod, among_them.feasible, rules)
    rejections = among_them.rejections + alone.rejections
    return Verdict(alone.feasible, rejections, alone.pre_filter or among_them.pre_filter)


def reserved(
    snapshot: Snapshot,
    pod: Pod,
    row: int,
    rules: Sequence[Rule],
    preferred: Mapping[str, Any],
    *,
    in_slot: bool = False,
) -> dict[str, Any]:
    """What the rules give the pod on a node that has passed `filter_nodes`, beside what nominees keep."""
    rivals = snapshot.view(Nominees).keeping_stock(pod, rules) if snapshot.nominations and not in_slot else ()
    takes: dict[str, Any] = {}
    with snapshot.what_if() if rivals else nullcontext():
        for rival in paced(rivals):
            snapshot.put_hold(rival._replace(state=HoldState.BINDING))
        for rule in rules:
            takes |= rule.reserve(snapshot, pod, row, preferred)
    return takes


def _run(snapshot: Snapshot, pod: Pod, within: Mask | None, rules: Sequence[Rule]) -> Verdict:
    check_time()
    feasible = snapshot.nodes.present.copy() if within is None else snapshot.nodes.present & within
    for rule in rules:
        if reason := rule.pre_filter(snapshot, pod):
            return Verdict(np.zeros_like(feasible), [], (rule, Reason.of(reason)))
    found = []
    for rule in rules:
        candidates = feasible
        for reason, nodes, unresolvable in rule.rejections(snapshot, pod, candidates):
            rejected = nodes & candidates
            if np.count_nonzero(rejected):  # several times quicker than any()
                found.append(Rejected(rule, Reason.of(reason), rejected, unresolvable))
                feasible = feasible & ~rejected
    return Verdict(feasible, found)


def coupling_rules(snapshot: Snapshot, pod: Pod) -> list[Rule]:
    return [rule for rule in rules_for(snapshot, pod.shape) if rule.couples(snapshot, pod)]


def refiltering(snapshot: Snapshot, pod: Pod, within: Mask | None) -> Callable[[Mask], Mask]:
    """A quick `filter_nodes` for as long as only such pods are placed: it repeats just the coupling rules.

    Give it the nodes that still have room. It does not allow for nominees.
    """
    coupling = coupling_rules(snapshot, pod)
    others = [rule for rule in rules_for(snapshot, pod.shape) if rule not in coupling]
    steady = _run(snapshot, pod, within, others).feasible
    return lambda with_room: _run(snapshot, pod, steady & with_room, coupling).feasible


def eligible(snapshot: Snapshot, pod: Pod) -> Mask:
    """The nodes that could take the pod if they were large enough, and other pods came or went."""
    nodes = snapshot.nodes.present
    for rule in rules_for(snapshot, pod.shape):
        if rule.pre_filter(snapshot, pod):
            return np.zeros_like(nodes)
        for mask in () if rule.sums else rule.ineligible(snapshot, pod):
            nodes = nodes & ~mask
    return nodes


def feasible_later(snapshot: Snapshot, pod: Pod, within: Mask | None = None) -> Mask:
    """The nodes that can take the pod now, or may once other pods are placed, as with a spread."""
    rules = rules_for(snapshot, pod.shape)
    opening = [rule for rule in rules if PLACED in rule.cures and rule.couples(snapshot, pod)]
    feasible = filter_nodes(snapshot, pod, within, [rule for rule in rules if rule not in opening]).feasible
    return feasible & eligible(snapshot, pod) if opening else feasible


def refusal_of(snapshot: Snapshot, verdict: Verdict) -> Refusal:
    nodes = len(snapshot.objects(NODES))
    if verdict.pre_filter:
        rule, reason = verdict.pre_filter
        causes, cures = [Cause(rule.plugin, reason)], rule.cures if nodes else rule.cures | {NODES.name}
    else:
        found = verdict.rejections
        causes = [Cause(each.rule.plugin, each.reason, int(np.count_nonzero(each.nodes))) for each in found]
        cures = frozenset({NODES.name}).union(*(each.rule.cures for each in found))
    return Refusal(None, cures, tuple(causes), nodes)


def _listed(causes: Iterable[Cause]) -> str:
    counts = Counter[str]()
    for cause in causes:
        counts[str(cause.reason)] += cause.nodes
    # Sorted as text, counts included, as upstream does: "10 x" comes before "2 y".
    return ", ".join(sorted(f"{count} {text}" if count else text for text, count in counts.items()))
