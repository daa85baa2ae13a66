"""A plan. It depends on the workloads and the cluster alone, not on the order that either came in."""

from collections import Counter
from collections.abc import Sequence

from berth.model.base import Part
from berth.model.kinds import NODES, REQUESTS
from berth.model.quantity import spelled
from berth.model.requests.booking import stand_in
from berth.placement.bookings.fitting import headroom
from berth.placement.bookings.keeping import priority_of
from berth.placement.bookings.shortage import explain
from berth.placement.placer import Placer
from berth.placement.snapshot import Snapshot
from berth.policy.plans.attempt import Attempt
from berth.policy.plans.growth import grow
from berth.policy.plans.workloads import Workload


class Outcome(Part):
    kind: str
    namespace: str
    name: str
    fits: bool
    pods: int
    fitting: int
    nodes: dict[str, int]
    """How many of its pods go to each."""
    reason: str


class MissingNodes(Part):
    like: str
    count: int
    allocatable: dict[str, str]


class Plan(Part):
    fits: bool
    pods: int
    fitting: int
    workloads: list[Outcome]
    missing_nodes: list[MissingNodes]
    unplaceable: int
    """The pods that no number of nodes like the cluster's would take."""


def make_plan(snapshot: Snapshot, workloads: Sequence[Workload]) -> Plan:
    """Leaves the snapshot as it was."""
    with snapshot.what_if():
        attempts = [Attempt(each) for each in sorted(workloads, key=lambda each: _rank(snapshot, each))]
        placer = Placer(snapshot)
        # Again while anything moves, since one workload's affinity may wait for another's pods.
        while [attempt for attempt in attempts if attempt.short and attempt.advance(placer)]:
            pass
        outcomes = [_outcome(snapshot, attempt) for attempt in attempts]
        short = [attempt for attempt in attempts if attempt.short]
        added = grow(snapshot, short)
    return Plan(
        fits=not short,
        pods=sum(each.pods for each in outcomes),
        fitting=sum(sum(each.nodes.values()) for each in outcomes),
        workloads=sorted(outcomes, key=lambda each: (each.namespace, each.name, each.kind)),
        missing_nodes=missing_nodes(snapshot, added, workloads),
        unplaceable=sum(attempt.short for attempt in short),
    )


def missing_nodes(
    snapshot: Snapshot, added: Counter[str], workloads: Sequence[Workload]
) -> list[MissingNodes]:
    asked = {name for workload in workloads for each in workload.sets for name in each.shape.requests}
    shown = (asked - {"pods"}) | {"cpu", "memory"}
    return [
        MissingNodes(
            like=name,
            count=count,
            allocatable={
                resource: spelled(resource, value)
                for resource, value in sorted(snapshot.objects(NODES)[name].allocatable.items())
                if resource in shown
            },
        )
        for name, count in sorted(added.items())
    ]


def _rank(snapshot: Snapshot, workload: Workload) -> tuple[bool, int, bool, int, str, list[str], str]:
    """Requests first, for their consumers' sake; then by priority; then those with the fewest places."""
    request, sets = workload.request, workload.sets
    places = min(headroom(snapshot, each, stand_in(request, each.shape, "rank")) for each in sets)
    shapes = [f"{each.shape.key}{each.size}" for each in sets]
    is_request = workload.kind == REQUESTS.resource.kind
    # Pods that cannot share a node need many nodes, so they go before others have filled those.
    keeps_apart = any(each.shape.repels or each.shape.ports for each in sets)
    return not is_request, -priority_of(sets), not keeps_apart, places, request.title, shapes, workload.kind


def _outcome(snapshot: Snapshot, attempt: Attempt) -> Outcome:
    workload, request = attempt.workload, attempt.workload.request

    def describe(uid: str) -> str:
        holder = snapshot.objects(REQUESTS).get(uid)
        return f"request {holder.title}" if holder else "another workload"

    placements = [] if attempt.short and workload.is_whole else attempt.placements
    return Outcome(
        kind=workload.kind,
        namespace=request.namespace,
        name=request.name,
        fits=not attempt.short,
        pods=workload.size,
        fitting=len(attempt.placements),
        nodes=dict(sorted(Counter(each.hold.node for each in placements).items())),
        reason=explain(snapshot, request, attempt.miss, describe) if attempt.short else "",
    )
