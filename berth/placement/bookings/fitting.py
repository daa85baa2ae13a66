"""Finds room for all the wanted slots of a request, or for none.

Packing is hard in general, so this is a search within bounds: the hardest set first, then other orders, and
each order again with nodes filled one by one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from berth.model.hold import HoldState
from berth.model.pod import Pod
from berth.model.requests.booking import PodSet, Slot, slot_id, stand_in
from berth.model.requests.request import Request
from berth.placement.arrays import ABSENT, Counts, Mask
from berth.placement.filtering import feasible_later
from berth.placement.nominees import copies_fitting
from berth.placement.placer import Placement, Placer
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time

_MOST_ORDERS = 4
_MOST_DOMAINS = 16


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
    snapshot = placer.snapshot
    pods: dict[int, list[Pod]] = {}
    for slot in wanted:
        check_time()
        pods.setdefault(slot.set, []).append(stand_in(request, sets[slot.set].shape, slot.name))
    spare = {index: headroom(snapshot, sets[index], own[0], within) / len(own) for index, own in pods.items()}
    order = sorted(pods, key=lambda index: (spare[index], -_bulk(snapshot, sets[index])))
    cannot_fit = min(spare.values(), default=1) < 1
    tried: list[list[int]] = []
    misses: list[Miss] = []
    while order not in tried and len(tried) < _MOST_ORDERS:
        tried.append(order)
        for each in _placers(placer, sets):
            with snapshot.what_if():
                found = _place_in_order(each, sets, {index: pods[index] for index in order}, within)
            if not found.short:
                return _as_fit(request, found, wanted)
            if cannot_fit:
                return found
            misses.append(found)
        sooner = sorted(order, key=lambda index: index not in misses[-1].short)
        order = sorted(order, key=lambda index: index in misses[-1].short) if sooner in tried else sooner
    return max(misses, key=lambda miss: len(miss.placements))


def occupy(snapshot: Snapshot, placements: Sequence[Placement]) -> None:
    for placement in placements:
        check_time()
        snapshot.put_hold(placement.hold._replace(state=HoldState.SLOT))


def headroom(snapshot: Snapshot, pod_set: PodSet, pod: Pod, within: Mask | None = None) -> int:
    """At most how many of the set's pods fit, with the cluster to themselves."""
    copies = _copies(snapshot, pod, within)
    if not pod_set.topology:
        return int(copies.sum())
    return max(_domains(snapshot, pod_set, copies).values(), default=0)


def _as_fit(request: Request, found: Miss, wanted: Sequence[Slot]) -> Fit:
    holds = {placement.hold.id: placement.hold for placement in found.placements}
    chosen = ((slot, holds[slot_id(request.uid, slot.name)]) for slot in wanted)
    slots = [slot._replace(node=hold.node, takes=hold.takes) for slot, hold in chosen]
    return Fit(found.sets, slots, found.placements)


def _copies(snapshot: Snapshot, pod: Pod, within: Mask | None) -> Counts:
    return np.where(feasible_later(snapshot, pod, within), copies_fitting(snapshot, pod), 0)


def _domains(snapshot: Snapshot, pod_set: PodSet, copies: Counts) -> dict[str, int]:
    """How many pods each domain that the set may use has the resources for."""
    column = snapshot.nodes.label(pod_set.topology)
    totals = np.bincount(column.codes, weights=copies, minlength=len(column.code_of))
    return {
        str(value): int(totals[code])
        for value, code in column.code_of.items()
        if code != ABSENT and pod_set.domain in (None, value)
    }


def _bulk(snapshot: Snapshot, pod_set: PodSet) -> float:
    """The largest share of the largest node that one of its pods takes."""
    allocatable = snapshot.nodes.allocatable
    return max(
        wanted / int(allocatable[name].max(initial=1)) for name, wanted in pod_set.shape.requests.items()
    )


def _placers(placer: Placer, sets: tuple[PodSet, ...]) -> Iterator[Placer]:
    yield placer
    if placer.seed is not None:  # ties can decide a fit, and every worker must find what a review has found
        yield Placer(placer.snapshot)
    if len(sets) > 1:
        weights = {name: 1 for each in sets for name in each.shape.requests if name != "pods"}
        yield Placer(placer.snapshot, packing=tuple(sorted(weights.items())))


def _place_in_order(
    placer: Placer, sets: tuple[PodSet, ...], pods: dict[int, list[Pod]], within: Mask | None
) -> Miss:
    chosen, placements, short = list(sets), list[Placement](), {}
    for index, own in pods.items():
        check_time()
        if sets[index].topology:
            domain, placed = _place_in_one_domain(placer, sets[index], own, within)
            chosen[index] = sets[index]._replace(domain=domain)
        else:
            placed = _place(placer, own, within)
        placements += placed
        if len(placed) < len(own):
            short[index] = len(own) - len(placed)
    return Miss(tuple(chosen), placements, short)


def _place_in_one_domain(
    placer: Placer, pod_set: PodSet, pods: list[Pod], within: Mask | None
) -> tuple[str | None, list[Placement]]:
    """Tries the tightest domains first, which leaves the roomy ones to larger sets."""
    snapshot = placer.snapshot
    room = _domains(snapshot, pod_set, _copies(snapshot, pods[0], within))
    by_room = sorted(room, key=lambda domain: (room[domain], domain))
    roomy = [domain for domain in by_room if room[domain] >= len(pods)] or by_room[-1:]
    half = _MOST_DOMAINS // 2
    best: tuple[str | None, list[Placement]] = (pod_set.domain, [])
    for domain in dict.fromkeys(roomy[:half] + roomy[-half:]):
        check_time()
        nodes = snapshot.nodes.label(pod_set.topology).among([domain])
        with snapshot.what_if():
            placed = _place(placer, pods, nodes if within is None else nodes & within)
        if len(placed) > len(best[1]):
            best = domain, placed
        if len(placed) == len(pods):
            break
    occupy(snapshot, best[1])
    return best


def _place(placer: Placer, pods: list[Pod], within: Mask | None) -> list[Placement]:
    return [decision for _, decision in placer.place(pods, within) if isinstance(decision, Placement)]
