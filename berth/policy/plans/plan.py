"""A plan. It depends on the workloads and the cluster alone, not on the order that either came in."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from berth.model.base import Part
from berth.model.kinds import NODES, REQUESTS
from berth.model.quantity import spelled
from berth.model.requests.booking import stand_in
from berth.placement.bookings.fitting import headroom
from berth.placement.bookings.keeping import priority_of
from berth.placement.placer import Placer
from berth.placement.preemption.search import Tiers
from berth.placement.snapshot import Snapshot
from berth.policy.plans.attempt import Attempt, attempt_at
from berth.policy.plans.growth import grow
from berth.policy.plans.workloads import Workload, gang_key

_MOST_REASONS = 3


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


class _Unit(NamedTuple):
    """What the scheduler decides as one: a request, a gang, or alike pods."""

    attempt: Attempt
    origins: list[int]
    """The number of the workload that each set is from."""


def make_plan(snapshot: Snapshot, workloads: Sequence[Workload]) -> Plan:
    """Leaves the snapshot as it was."""
    with snapshot.what_if():
        units = _ranked(snapshot, workloads)
        attempts = [unit.attempt for unit in units]
        _place(snapshot, attempts)
        outcomes = _outcomes(snapshot, workloads, units)
        in_slots, waiting = _counted_twice(attempts)
        short = [attempt for attempt in attempts if attempt.short]
        added = grow(snapshot, short)
    return Plan(
        fits=not short,
        pods=sum(each.pods for each in outcomes) - in_slots - waiting,
        fitting=sum(sum(each.nodes.values()) for each in outcomes) - in_slots,
        workloads=sorted(outcomes, key=lambda each: (each.namespace, each.name, each.kind)),
        missing_nodes=missing_nodes(snapshot, added, workloads),
        unplaceable=sum(attempt.short for attempt in short) - _counted_twice(attempts)[1],
    )


def needed_order(snapshot: Snapshot, workloads: Sequence[Workload]) -> list[Workload]:
    """For a plan that fits: its own order, if the workloads would not fit when created in the one given."""
    if len(workloads) < 2:
        return []
    with snapshot.what_if():
        given = [unit.attempt for unit in _units(workloads)]
        given.sort(key=lambda each: -priority_of(each.sets))
        _place(snapshot, given)
    if not any(attempt.short for attempt in given):
        return []
    numbers = (number for unit in _ranked(snapshot, workloads) for number in unit.origins)
    return [workloads[number] for number in dict.fromkeys(numbers)]


def preemptors(snapshot: Snapshot, workloads: Sequence[Workload]) -> list[Workload]:
    """Those with pods that would get room by evicting others."""
    sets = [each for workload in workloads for each in workload.sets]
    if not (sets and snapshot.view(Tiers).below(priority_of(sets))):
        return []
    numbers: list[int] = []
    with snapshot.what_if():
        placer, units = Placer(snapshot), _ranked(snapshot, workloads)
        requests = _by_ticket([unit.attempt for unit in units])
        for attempt, origins in units:
            if not _awaited(attempt, requests):
                attempt.advance(placer)
                numbers += origins if attempt.short and attempt.preempt(snapshot) else ()
    return [workloads[number] for number in dict.fromkeys(numbers)]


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


def _units(workloads: Sequence[Workload]) -> Iterator[_Unit]:
    """A gang may have pods of several workloads, and a workload may have several gangs."""
    parts: dict[object, list[tuple[int, int]]] = {}
    for number, workload in enumerate(workloads):
        for index, each in enumerate(workload.sets):
            key = number if workload.is_request else gang_key(each.shape) or (number, index)
            parts.setdefault(key, []).append((number, index))
    for own in parts.values():
        own.sort(key=lambda part: workloads[part[0]].request.uid)
        first, sets = workloads[own[0][0]], tuple(workloads[number].sets[index] for number, index in own)
        named = tuple(
            name for number, index in own for name in workloads[number].request.pod_sets[index:][:1]
        )
        uid = first.request.uid if first.is_request else f"{first.request.uid}:{own[0][1]}"
        request = first.request.model_copy(update={"uid": uid, "pod_sets": named})
        yield _Unit(attempt_at(Workload(first.kind, request, sets)), [number for number, _ in own])


def _ranked(snapshot: Snapshot, workloads: Sequence[Workload]) -> list[_Unit]:
    return sorted(_units(workloads), key=lambda unit: _rank(snapshot, unit.attempt.workload))


def _rank(snapshot: Snapshot, workload: Workload) -> tuple[bool, int, bool, int, str, list[str], str]:
    """Requests first, for their consumers' sake; then by priority; then those with the fewest places."""
    request, sets = workload.request, workload.sets
    places = min(headroom(snapshot, each, stand_in(request, each.shape, "rank")) for each in sets)
    shapes = [f"{each.shape.key}{each.size}" for each in sets]
    # Pods that cannot share a node need many nodes, so they go before others have filled those.
    shares = not any(each.shape.repels or each.shape.ports for each in sets)
    return not workload.is_request, -priority_of(sets), shares, places, request.title, shapes, workload.kind


def _place(snapshot: Snapshot, attempts: Sequence[Attempt]) -> None:
    placer, requests = Placer(snapshot), _by_ticket(attempts)
    # Again while anything moves, since one workload's affinity may wait for another's pods.
    while [each for each in attempts if each.short and not _awaited(each, requests) and each.advance(placer)]:
        pass


def _by_ticket(attempts: Sequence[Attempt]) -> dict[str, Attempt]:
    return {each.workload.request.tickets[0]: each for each in attempts if each.workload.is_request}


def _awaited(attempt: Attempt, requests: Mapping[str, Attempt]) -> Attempt | None:
    """The request with no room that its pods would wait for."""
    consumed = (requests.get(each.shape.ticket) for each in attempt.sets)
    return next((each for each in consumed if each and each.short), None)


def _counted_twice(attempts: Sequence[Attempt]) -> tuple[int, int]:
    """The pods that a request stands for too: those in its slots, and those that are short along with it."""
    requests, in_slots, waiting = _by_ticket(attempts), 0, Counter[str]()
    for attempt in attempts:
        holds = (each.hold for each in attempt.placements if attempt.holds_room)
        in_slots += sum(bool(hold.slot) and hold.pod.shape.ticket in requests for hold in holds)
        for pod_set, left in zip(attempt.sets, attempt.left, strict=True):
            waiting[pod_set.shape.ticket] += len(left)
    short = {
        ticket: each.short if each.holds_room else each.workload.size for ticket, each in requests.items()
    }
    return in_slots, sum(min(count, waiting[ticket]) for ticket, count in short.items())


def _outcomes(snapshot: Snapshot, workloads: Sequence[Workload], units: Sequence[_Unit]) -> list[Outcome]:
    fitting = [0] * len(workloads)
    nodes = [Counter[str]() for _ in workloads]
    short: list[dict[Attempt, None]] = [{} for _ in workloads]
    for attempt, origins in units:
        for number, pod_set, placed in zip(origins, attempt.sets, attempt.placements_by_set(), strict=True):
            fitting[number] += len(placed)
            nodes[number].update(each.hold.node for each in placed if attempt.holds_room)
            if pod_set.size > (len(placed) if attempt.holds_room else 0):
                short[number][attempt] = None
    requests = _by_ticket([unit.attempt for unit in units])

    @cache
    def reason(attempt: Attempt, is_a_part: bool) -> str:
        if awaited := _awaited(attempt, requests):
            return f"it waits for request {awaited.workload.request.name}"
        said = attempt.reason(snapshot, partial(_describe, snapshot))
        return f"{attempt.workload.request.pod_sets[0][0]}: {said}" if is_a_part else said

    def reasons(workload: Workload, own: Iterable[Attempt]) -> str:
        has_parts = len(workload.sets) > 1 and not workload.is_request
        said = (reason(each, has_parts and not each.workload.gang) for each in islice(own, _MOST_REASONS))
        return ". ".join(dict.fromkeys(said))

    return [
        Outcome(
            kind=workload.kind,
            namespace=workload.request.namespace,
            name=workload.request.name,
            fits=not short[number],
            pods=workload.size,
            fitting=fitting[number],
            nodes=dict(sorted(nodes[number].items())),
            reason=reasons(workload, short[number]),
        )
        for number, workload in enumerate(workloads)
    ]


def _describe(snapshot: Snapshot, uid: str) -> str:
    holder = snapshot.objects(REQUESTS).get(uid)
    return f"request {holder.title}" if holder else "another workload"
