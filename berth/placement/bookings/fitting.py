"""Finds room on Ready nodes for all the wanted slots of a request, or for none.

Packing is hard in general, so this is a search within bounds. Each stage runs only if the last one fails:

1. Greedy passes: the hardest set first, then other orders, and each order again with nodes filled one by one.
2. The same, with the sets that attract each other confined to one domain after another.
3. For a few pods on a few nodes, every way to place them.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.model.requests.booking import PodSet, Slot, slot_id, stand_in
from berth.model.requests.request import Request
from berth.placement.arrays import Mask
from berth.placement.bookings.arrivals import ready_nodes
from berth.placement.bookings.backtracking import backtrack
from berth.placement.bookings.domains import (
    DomainRoom,
    Domains,
    Need,
    Needs,
    by_group,
    copies_on,
    narrowed,
    with_domains,
)
from berth.placement.bookings.greedy import Pass, place_in_order
from berth.placement.filtering import coupling_rules
from berth.placement.placer import Placement, Placer
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_MOST_ORDERS = 4
_MOST_AFFINITY_DOMAINS = 16
_MOST_SETS = 32  # of a ProvisioningRequest


class Fit(NamedTuple):
    sets: tuple[PodSet, ...]
    """With their domains."""
    slots: list[Slot]
    placements: list[Placement]


class Miss(NamedTuple):
    """The best try: the pods that found room, and how many of each set did not."""

    sets: tuple[PodSet, ...]
    placements: list[Placement]
    short: dict[int, int]


def fit(
    placer: Placer,
    request: Request,
    sets: tuple[PodSet, ...],
    wanted: Sequence[Slot],
    within: Mask | None = None,
) -> Fit | Miss:
    """Leaves the snapshot as it was. `occupy` adds a fit to it."""
    snapshot, sets = placer.snapshot, with_domains(sets, {})
    pods: dict[int, list[Pod]] = {}
    for slot in paced(wanted):
        pods.setdefault(slot.set, []).append(stand_in(request, sets[slot.set].shape, slot.name))
    needs = {index: Need(own, bookable(snapshot, sets[index], within)) for index, own in pods.items()}
    found = _search(placer, sets, needs)
    holds = {each.hold.id: each.hold for each in found.placements}
    sets = with_domains(sets, _domains_used(snapshot, sets, needs, found))
    if found.left:
        return Miss(sets, found.placements, {index: len(need.pods) for index, need in found.left.items()})
    chosen = ((slot, holds[slot_id(request.uid, slot.name)]) for slot in wanted)
    return Fit(
        sets, [slot._replace(node=hold.node, takes=hold.takes) for slot, hold in chosen], found.placements
    )


def headroom(snapshot: Snapshot, pod_set: PodSet, pod: Pod, within: Mask | None = None) -> int:
    """At most how many of the set's pods fit, with the cluster to themselves."""
    copies = copies_on(snapshot, pod, bookable(snapshot, pod_set, within))
    if not pod_set.topology:
        return int(copies.sum())
    return int(Domains.of(snapshot.nodes, pod_set.topology).sums(copies).max(initial=0))


def bookable(snapshot: Snapshot, pod_set: PodSet, within: Mask | None = None) -> Mask:
    """The Ready nodes, whatever the set tolerates, and of its domain if it has one."""
    nodes = ready_nodes(snapshot) if within is None else ready_nodes(snapshot) & within
    if pod_set.domain is None:
        return nodes
    return nodes & snapshot.nodes.label(pod_set.topology).among([pod_set.domain])


def _search(placer: Placer, sets: tuple[PodSet, ...], needs: Needs) -> Pass:
    snapshot = placer.snapshot

    def spare(index: int) -> float:
        pods, nodes = needs[index]
        return headroom(snapshot, sets[index], pods[0], nodes) / len(pods)

    if len(needs) > 1:
        hardest = sorted(needs, key=lambda index: (spare(index), -bulk(snapshot, sets[index])))
        needs = {index: needs[index] for index in hardest}
    first = _one_pass(placer, sets, needs)
    if not first.left or spare(next(iter(needs))) < 1:
        return first
    if len(needs) > _MOST_SETS and _lacks_resources(placer, sets, needs):
        return first  # with so many sets, further passes cost too much, and could only improve the miss
    # Ties can decide a fit, and every worker must find what a review has found. So the rest has no seed.
    unseeded = Placer(snapshot)
    best = _greedy(unseeded, sets, needs, None if placer.seed is not None else first)
    if best.left:
        best = _near_each_other(unseeded, sets, needs, best)
    if best.left and (placements := backtrack(snapshot, sets, needs)):
        return Pass(placements, {})
    return best


def _lacks_resources(placer: Placer, sets: Sequence[PodSet], needs: Needs) -> bool:
    nodes = placer.snapshot.nodes
    return DomainRoom(placer, Domains.whole_cluster(nodes), needs).is_too_small() or any(
        DomainRoom(placer, Domains.of(nodes, label), group).is_too_small()
        for group in by_group(sets, needs)
        if (label := sets[min(group)].topology)
    )


def _one_pass(placer: Placer, sets: Sequence[PodSet], needs: Needs) -> Pass:
    with placer.snapshot.what_if():
        return place_in_order(placer, sets, needs)


def _greedy(placer: Placer, sets: tuple[PodSet, ...], needs: Needs, first: Pass | None = None) -> Pass:
    """The best of several passes. `first` is the first of them, if it has been made."""
    order, tried, misses = list(needs), list[list[int]](), list[Pass]()
    while order not in tried and len(tried) < _MOST_ORDERS:
        tried.append(order)
        for each, asked in _variants(placer, sets):
            found, first = first or _one_pass(each, asked, {index: needs[index] for index in order}), None
            if not found.left:
                return found
            misses.append(found)
        sooner = sorted(order, key=lambda index: index not in misses[-1].left)
        order = sorted(order, key=lambda index: index in misses[-1].left) if sooner in tried else sooner
    return max(misses, key=lambda miss: len(miss.placements))


def _variants(placer: Placer, sets: tuple[PodSet, ...]) -> Iterator[tuple[Placer, Sequence[PodSet]]]:
    yield placer, sets
    if len(sets) > 1:
        weights = {name: 1 for each in sets for name in each.shape.requests if name != "pods"}
        yield Placer(placer.snapshot, packing=tuple(sorted(weights.items()))), sets
    if any(each.preferred for each in sets):  # a preference must not cost the fit
        yield placer, [each._replace(preferred="") for each in sets]


def _near_each_other(placer: Placer, sets: tuple[PodSet, ...], needs: Needs, best: Pass) -> Pass:
    """A pass puts the first pod where it scores best, though all that it attracts must then follow it."""
    for indices, labels in _attracting(placer.snapshot, needs):
        if indices.isdisjoint(best.left):
            continue
        own = {index: needs[index] for index in sorted(indices)}
        for nodes in _domains_for(placer, labels, own):
            confined = {**needs, **narrowed(own, nodes)}
            found = _greedy(placer, sets, confined)
            best = max(best, found, key=lambda each: len(each.placements))
            if indices.isdisjoint(found.left):
                needs, best = confined, found
                break
    return best


def _attracting(snapshot: Snapshot, needs: Needs) -> list[tuple[set[int], set[str]]]:
    """The groups of sets that rules tie to each other's domains, each with the node labels concerned."""
    groups: list[tuple[set[int], set[str]]] = []
    for number, (index, need) in enumerate(paced(needs.items())):
        pod = need.pods[0]
        if number >= _MOST_SETS and any(index in indices for indices, _ in groups):
            continue  # a gang may have a set for each of its pods
        for rule in coupling_rules(snapshot, pod):
            labels = {each.key for each in rule.topologies(snapshot, pod.shape) if each.compared is None}
            others = paced(needs.items() if labels else ())
            if peers := {at for at, each in others if rule.affected_by(snapshot, pod, each.pods[0].shape)}:
                peers.add(index)
                for group in [group for group in groups if group[0] & peers]:
                    groups.remove(group)
                    peers, labels = peers | group[0], labels | group[1]
                groups.append((peers, labels))
    return groups


def _domains_for(placer: Placer, labels: set[str], needs: Needs) -> Iterator[Mask]:
    """Those that could hold all the pods, of the label with the smallest domains first."""
    candidates = (Domains.of(placer.snapshot.nodes, label) for label in sorted(labels))
    for domains in sorted(candidates, key=lambda each: -len(each.names)):
        for number in islice(DomainRoom(placer, domains, needs).could_hold_all(), _MOST_AFFINITY_DOMAINS):
            yield domains.nodes_in([number])


def _domains_used(snapshot: Snapshot, sets: Sequence[PodSet], needs: Needs, found: Pass) -> dict[int, str]:
    firsts = {need.pods[0].uid: index for index, need in needs.items() if sets[index].topology}
    nodes = snapshot.objects(NODES)
    return {
        index: nodes[each.hold.node].labels[sets[index].topology]
        for each in found.placements
        if (index := firsts.get(each.hold.id)) is not None
    }


def bulk(snapshot: Snapshot, pod_set: PodSet) -> float:
    """The largest share of the largest node that one of its pods takes."""
    allocatable = snapshot.nodes.allocatable
    return max(
        wanted / int(allocatable[name].max(initial=1)) for name, wanted in pod_set.shape.requests.items()
    )
