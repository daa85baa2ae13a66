"""What blocks a workload, who holds the room, and what would let it in."""

from collections import Counter
from typing import Self

from berth.model.base import Part
from berth.model.pod import Pod
from berth.model.quantity import Amounts, spelled, total
from berth.model.requests.booking import stand_in
from berth.placement.bookings.fitting import occupy
from berth.placement.filtering import Verdict, eligible, filter_nodes
from berth.placement.nominees import room_for
from berth.placement.placer import Placer
from berth.placement.snapshot import Snapshot
from berth.policy.plans.attempt import Attempt
from berth.policy.plans.workloads import Workload
from berth.policy.room import counted
from berth.policy.why.changes import changes_for
from berth.policy.why.holders import holder_of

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


def diagnose(snapshot: Snapshot, workload: Workload) -> Diagnosis:
    """Leaves the snapshot as it was."""
    with snapshot.what_if():
        attempt = Attempt(workload)
        attempt.advance(Placer(snapshot))
        if not attempt.short:
            nodes = sorted({each.hold.node for each in attempt.placements})
            where = ", ".join(nodes) if len(nodes) <= _EXAMPLES else counted(len(nodes), "node")
            return Diagnosis(state=f"There is room now, on {where}.")
        index = next(iter(attempt.miss.short))
        pod = stand_in(workload.request, attempt.sets[index].shape, "short")
        occupy(snapshot, attempt.placements)
        verdict = filter_nodes(snapshot, pod)
        blockers = _blockers(snapshot, verdict, attempt.sets[index].topology)
        lacking = _lacking(snapshot, pod)
    fitting = workload.size - attempt.short
    state = (
        f"{fitting:,} of {workload.size:,} pods would fit." if workload.size > 1 else "No node can take it."
    )
    holders = holders_of(snapshot, lacking, pod.shape.priority)
    return Diagnosis(
        state=state,
        blocked=True,
        blockers=blockers,
        holders=holders[:_MOST_HOLDERS],
        other_holders=len(holders[_MOST_HOLDERS:]),
        changes=changes_for(snapshot, attempt),
    )


def holders_of(snapshot: Snapshot, lacking: dict[str, set[str]], priority: int) -> list[Holder]:
    """Who has what is `lacking` on each node, the largest first."""
    held: dict[str, dict[str, Amounts]] = {}
    for node, resources in lacking.items():
        row = snapshot.nodes.row_of[node]
        nominations = snapshot.nominations_at.get(row, {}).values()
        ahead = [each for each in nominations if each.pod.shape.priority >= priority]
        for hold in (*snapshot.holds_at.get(row, {}).values(), *ahead):
            if amounts := {name: value for name, value in hold.amounts.items() if name in resources}:
                by_node = held.setdefault(holder_of(hold), {})
                by_node[node] = total((by_node.get(node, {}), amounts))
    sums = {name: total(by_node.values()) for name, by_node in held.items()}
    everyone = total(sums.values())

    def share(name: str) -> float:
        return max(value / max(everyone[resource], 1) for resource, value in sums[name].items())

    return [
        Holder(
            name=name,
            nodes=sorted(held[name]),
            amounts={resource: spelled(resource, value) for resource, value in sorted(sums[name].items())},
        )
        for name in sorted(held, key=lambda name: (-share(name), name))
    ]


def _lacking(snapshot: Snapshot, pod: Pod) -> dict[str, set[str]]:
    """What is short on each node that would take the pod if it were empty."""
    nodes, requests, usable = snapshot.nodes, pod.shape.requests, eligible(snapshot, pod)
    for resource, wanted in requests.items():
        usable = usable & (nodes.ceiling(resource) >= wanted)
    lacking: dict[str, set[str]] = {}
    for resource, room in room_for(snapshot, pod).items():
        for row in (usable & (room < requests[resource])).nonzero()[0].tolist():
            lacking.setdefault(nodes.names[row], set()).add(resource)
    return lacking


def _blockers(snapshot: Snapshot, verdict: Verdict, topology: str) -> list[Blocker]:
    if verdict.pre_filter:
        return [Blocker(reason=str(verdict.pre_filter[1]), nodes=int(snapshot.nodes.present.sum()))]
    masks = [(str(rejection.reason), rejection.nodes) for rejection in verdict.rejections]
    apart = f"has room, but not for all in one {topology}" if topology else "has room, but not for all"
    names: dict[str, list[str]] = {}
    for reason, mask in [*masks, (apart, verdict.feasible)]:
        for row in mask.nonzero()[0].tolist():
            names.setdefault(reason.removeprefix("node(s) "), []).append(snapshot.nodes.names[row])
    if not names:
        return [Blocker(reason="the cluster has no nodes", nodes=0)]
    counts = Counter({reason: len(nodes) for reason, nodes in sorted(names.items())})
    return [
        Blocker(reason=reason, nodes=count, examples=sorted(names[reason])[:_EXAMPLES])
        for reason, count in counts.most_common()
    ]
