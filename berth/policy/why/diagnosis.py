"""What blocks a workload, who holds the room, and what would let it in."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from berth.model.base import Part
from berth.model.history import Ref
from berth.model.hold import Hold
from berth.model.pod import Pod
from berth.model.quantity import Amounts, spelled, total
from berth.placement.bookings.arrivals import ready_nodes
from berth.placement.bookings.confinement import confinement_of
from berth.placement.filtering import filter_nodes
from berth.placement.gangs.index import Members
from berth.placement.nominees import room_for
from berth.placement.placer import Placer, occupy
from berth.placement.rule import Reason
from berth.placement.snapshot import Snapshot
from berth.policy.plans.attempt import Attempt, attempt_at
from berth.policy.plans.workloads import Workload
from berth.policy.why.changes import changes_for
from berth.policy.why.holders import holder_of, listed, object_of, usable_if_empty, where
from berth.policy.why.leaving import lift_leaving

_EXAMPLES = 3
_MOST_HOLDERS = 8


class Blocker(Part):
    reason: str
    nodes: int
    examples: list[str] = []


class Holder(Part):
    name: str
    nodes: list[str]
    amounts: dict[str, str]
    object: Ref | None = None


class Diagnosis(Part):
    state: str
    """A sentence."""
    blocked: bool = False
    blockers: list[Blocker] = []
    holders: list[Holder] = []
    other_holders: int = 0
    changes: list[str] = []
    """The smallest first. Each would do alone."""

    def after(self, sentence: str) -> Self:
        return self.model_copy(update={"state": f"{sentence} {self.state}"})

    def before(self, sentence: str) -> Self:
        return self.model_copy(update={"state": f"{self.state} {sentence}"})


def diagnose(snapshot: Snapshot, workload: Workload) -> Diagnosis:
    """Pods that are about to go count as gone. Leaves the snapshot as it was."""
    attempt = _tried(snapshot, workload)
    if not attempt.may_have_room:
        return Diagnosis(state=f"It cannot start: {attempt.reason(snapshot, str)}.", blocked=True)
    if not attempt.short:
        nodes = where((each.hold.node for each in attempt.placements), _EXAMPLES)
        return Diagnosis(state=f"There is room now, on {nodes}.")
    with snapshot.what_if():
        if leaving := lift_leaving(snapshot):
            attempt = _tried(snapshot, workload)
        if attempt.short:
            found = _blocked(snapshot, attempt)
            return found.before("Pods that are being deleted count as gone.") if leaving else found
    used = {each.hold.node for each in attempt.placements}
    there = [hold for hold in leaving if hold.node in used]
    return awaiting(snapshot, "It waits for {} to go", there or leaving, used)


def awaiting(snapshot: Snapshot, sentence: str, leaving: Sequence[Hold], nodes: Iterable[str]) -> Diagnosis:
    """For work that needs no change to get to `nodes`. `sentence` has a place for those who make way."""
    said = sentence.format(listed(holder_of(snapshot, hold) for hold in leaving))
    held = ((hold, {name: n for name, n in hold.amounts.items() if name != "pods"}) for hold in leaving)
    holders = _ranked(snapshot, held)
    return Diagnosis(
        state=f"{said}, and then has room on {where(nodes, _EXAMPLES)}.",
        holders=holders[:_MOST_HOLDERS],
        other_holders=len(holders[_MOST_HOLDERS:]),
    )


def _tried(snapshot: Snapshot, workload: Workload) -> Attempt:
    attempt = attempt_at(workload)
    with snapshot.what_if():
        attempt.advance(Placer(snapshot))
    return attempt


def _blocked(snapshot: Snapshot, attempt: Attempt) -> Diagnosis:
    workload, index = attempt.workload, next(iter(attempt.miss.short))
    pod = attempt.left[index][0]
    if pod.shape.gang and not (attempt.holds_room or snapshot.view(Members).domain_for(pod.shape.gang)):
        pod = pod._replace(shape=pod.shape.changed(gang=None))  # the best try's domain does not bind it
    with snapshot.what_if():
        occupy(snapshot, attempt.placements)
        blockers, lacking = _blockers(snapshot, pod, attempt.sets[index].topology), _lacking(snapshot, pod)
    fitting = f"{workload.size - attempt.short:,} of {workload.size:,} {'more ' * bool(workload.running)}pods"
    holders = holders_of(snapshot, lacking, pod.shape.priority)
    return Diagnosis(
        state=f"{fitting} would fit." if workload.size > 1 else "No node can take it.",
        blocked=True,
        blockers=blockers,
        holders=holders[:_MOST_HOLDERS],
        other_holders=len(holders[_MOST_HOLDERS:]),
        changes=changes_for(snapshot, attempt),
    )


def holders_of(snapshot: Snapshot, lacking: dict[str, set[str]], priority: int) -> list[Holder]:
    """Who has what is `lacking` on each node, the largest first."""
    held = []
    for node, resources in lacking.items():
        row = snapshot.nodes.row_of[node]
        nominations = snapshot.nominations_at.get(row, {}).values()
        ahead = [each for each in nominations if each.pod.shape.priority >= priority]
        for hold in (*snapshot.holds_at.get(row, {}).values(), *ahead):
            if amounts := {name: value for name, value in hold.amounts.items() if name in resources}:
                held.append((hold, amounts))
    return _ranked(snapshot, held)


def _ranked(snapshot: Snapshot, held: Iterable[tuple[Hold, Amounts]]) -> list[Holder]:
    parts: dict[str, list[tuple[Hold, Amounts]]] = {}
    for hold, amounts in held:
        parts.setdefault(holder_of(snapshot, hold), []).append((hold, amounts))
    sums = {name: total(amounts for _, amounts in own) for name, own in parts.items()}
    everyone = total(sums.values())

    def share(name: str) -> float:
        return max((value / max(everyone[resource], 1) for resource, value in sums[name].items()), default=0)

    return [
        Holder(
            name=name,
            nodes=sorted({hold.node for hold, _ in parts[name]}),
            amounts={resource: spelled(resource, value) for resource, value in sorted(sums[name].items())},
            object=object_of(snapshot, parts[name][0][0]),
        )
        for name in sorted(parts, key=lambda name: (-share(name), name))
    ]


def _lacking(snapshot: Snapshot, pod: Pod) -> dict[str, set[str]]:
    """What is short on each node that would take the pod if it were empty."""
    nodes, requests, usable = snapshot.nodes, pod.shape.requests, usable_if_empty(snapshot, pod)
    lacking: dict[str, set[str]] = {}
    for resource, room in room_for(snapshot, pod).items():
        for row in (usable & (room < requests[resource])).nonzero()[0].tolist():
            lacking.setdefault(nodes.names[row], set()).add(resource)
    return lacking


def _blockers(snapshot: Snapshot, pod: Pod, topology: str) -> list[Blocker]:
    confined, ready = confinement_of(snapshot, pod), ready_nodes(snapshot)
    verdict = filter_nodes(snapshot, pod, confined.nodes if confined else None)
    if verdict.pre_filter:
        return [Blocker(reason=_in_full(verdict.pre_filter[1]), nodes=int(snapshot.nodes.present.sum()))]
    masks = [(_in_full(rejection.reason), rejection.nodes) for rejection in verdict.rejections]
    apart = f"has room, but not for all in one {topology}" if topology else "has room, but not for all"
    masks += [(apart, verdict.feasible & ready), ("has room, but is not Ready", verdict.feasible & ~ready)]
    if confined:
        masks.append(
            ("is outside the topology domain of its booking", snapshot.nodes.present & ~confined.nodes)
        )
    names: dict[str, list[str]] = {}
    for reason, mask in masks:
        for row in mask.nonzero()[0].tolist():
            names.setdefault(reason.removeprefix("node(s) "), []).append(snapshot.nodes.names[row])
    if not names:
        return [Blocker(reason="the cluster has no nodes", nodes=0)]
    counts = Counter({reason: len(nodes) for reason, nodes in sorted(names.items())})
    return [
        Blocker(reason=reason, nodes=count, examples=sorted(names[reason])[:_EXAMPLES])
        for reason, count in counts.most_common()
    ]


def _in_full(reason: Reason) -> str:
    """With the objects that kube-scheduler's wording leaves out."""
    unnamed = [f'{sort} "{name}"' for sort, name in reason.objects if f"{{{sort}}}" not in reason.template]
    return f"{reason}: {', '.join(unnamed)}" if unnamed else str(reason)
