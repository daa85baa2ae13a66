"""Keeps freed room for a request that smaller work would otherwise starve.

The room is kept by nominations, one for each node, on the nodes that are nearest to having it. It never
exceeds the request's size, and of the requests that could use a node, only the first in line keeps any.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from berth.model.hold import NOTHING, Hold, nomination_for, nomination_id
from berth.model.pod import Pod
from berth.model.quantity import Amounts, total
from berth.model.requests.booking import OPEN, PodSet, request_of, stand_in
from berth.model.requests.kueue import PREEMPTOR
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.arrays import ABSENT, Counts, Mask, Scores, Totals
from berth.placement.bookings.consumers import bare
from berth.placement.bookings.domains import Domains, group_of
from berth.placement.bookings.fitting import bookable
from berth.placement.bookings.kept_takes import KeptTakes
from berth.placement.bookings.pod_sets import workload_of
from berth.placement.filtering import eligible
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_KEPT = nomination_id(OPEN)
_MOST_DOMAINS = 8


class _Member(NamedTuple):
    pod_set: PodSet
    pod: Pod
    usable: Mask


def priority_of(sets: Sequence[PodSet]) -> int:
    return max(each.shape.priority for each in sets)


def kept_room(snapshot: Snapshot) -> list[Hold]:
    return [hold for hold in snapshot.nominations.values() if hold.id.startswith(_KEPT)]


def kept_for(snapshot: Snapshot, uid: str) -> list[Hold]:
    return [hold for hold in kept_room(snapshot) if request_of(hold.id) == uid]


def lift_kept_room(snapshot: Snapshot, request: Request, sets: Sequence[PodSet]) -> None:
    """Takes out the room that is kept for this request, or for one behind it. Use it inside `what_if`."""
    for hold in kept_room(snapshot):
        workload = workload_of(snapshot, request)
        is_its_workloads = workload and request_of(hold.id) == PREEMPTOR + workload.uid
        # Mending a promise comes before any request that still waits for one.
        if request.since(PROVISIONED) or is_its_workloads or not _is_ahead(hold, request, sets):
            snapshot.drop_hold(hold.id)


def room_to_keep(
    snapshot: Snapshot,
    request: Request,
    sets: Sequence[PodSet],
    within: Mask | None = None,
    *,
    queues: bool = True,
) -> list[Hold]:
    """Empty if the request would not fit even on empty nodes.

    If it `queues`, also empty while one ahead of it keeps room that it could use. Otherwise it keeps its
    room beside theirs.
    """
    nodes = snapshot.nodes
    before = [hold for hold in kept_room(snapshot) if _is_ahead(hold, request, sets)]
    ahead = snapshot.nodes.named(hold.node for hold in before if queues)
    own = snapshot.nodes.named(hold.node for hold in kept_for(snapshot, request.uid))
    planned, groups = Totals(nodes.size), dict[object, list[_Member]]()
    for index, pod_set in enumerate(paced(sets)):
        pod = stand_in(request, pod_set.shape, "kept")
        usable = eligible(snapshot, pod) & bookable(snapshot, pod_set, within)
        if (usable & ahead).any() or not usable.any():
            return []
        groups.setdefault(group_of(sets, index), []).append(_Member(pod_set, pod, usable))
    for hold in () if queues else before:
        planned.add(nodes.row_of[hold.node], hold.amounts)
    by_row: dict[int, Amounts] = {}
    with snapshot.what_if():
        lift_kept_room(snapshot, request, sets)
        takes = KeptTakes(snapshot)
        for members in sorted(groups.values(), key=lambda group: sum(each.pod_set.size for each in group)):
            if (found := _plan_group(snapshot, members, planned, own, takes)) is None:
                return []
            for row, amounts in found:
                by_row[row] = total((by_row.get(row, {}), amounts))
    shape = bare(max((each.shape for each in sets), key=lambda each: each.priority))
    # Numbered from 0 with no gap, which is how kinds/requests.lua finds them.
    pods = [stand_in(request, shape, f"kept.{number}") for number in range(len(by_row))]
    rows, taken = sorted(by_row, key=nodes.names.__getitem__), takes.by_row()
    return [
        nomination_for(pod.uid, pod, nodes.names[row], by_row[row])._replace(takes=taken.get(row, NOTHING))
        for pod, row in zip(pods, rows, strict=True)
    ]


def is_same_room(these: Sequence[Hold], those: Sequence[Hold]) -> bool:
    this, that = ({each.node: (each.amounts, each.takes) for each in holds} for holds in (these, those))
    return this == that


def _is_ahead(kept: Hold, request: Request, sets: Sequence[PodSet]) -> bool:
    uid = request_of(kept.id)
    place = (-priority_of(sets), request.created, request.uid)
    return uid != request.uid and (-kept.pod.shape.priority, kept.pod.created, uid) < place


def _plan_group(
    snapshot: Snapshot, members: list[_Member], planned: Totals, own: Mask, takes: KeptTakes
) -> list[tuple[int, Amounts]] | None:
    """Adds the group's room to `planned`. Its largest set chooses a domain, and another if the rest miss."""
    members = sorted(members, key=lambda each: -each.pod_set.size)
    label, untried = members[0].pod_set.topology, snapshot.nodes.present
    for _ in range(_MOST_DOMAINS):
        found, within, chosen = list[tuple[int, Amounts]](), untried, len(takes)
        for pod_set, pod, usable in paced(members):
            nearest = partial(_nearest, snapshot, pod_set, pod, usable & within, planned, own)
            if (rows := takes.choose(pod, nearest)) is None:
                break
            for row, copies in paced(zip(*np.unique(rows, return_counts=True), strict=True)):
                found.append(
                    (int(row), {name: each * int(copies) for name, each in pod.shape.requests.items()})
                )
                planned.add(*found[-1])
            if label and len(rows):
                within = Domains.of(snapshot.nodes, label).around(snapshot.nodes.only(int(rows[0])))
        else:
            return found
        if not (label and found):
            return None
        for row, amounts in found:
            planned.add(row, amounts, -1)
        takes.undo(chosen)
        untried = untried & ~within
    return None


def _nearest(
    snapshot: Snapshot,
    pod_set: PodSet,
    pod: Pod,
    usable: Mask,
    planned: Totals,
    own: Mask,
    free: Scores,
    at_most: Scores,
) -> Counts | None:
    """A row for each of the set's pods: those where the least has yet to be freed for it.

    `free` and `at_most` are the numbers of such pods that each node has enough for, apart from amounts.
    """
    nodes, requests = snapshot.nodes, pod.shape.requests
    when_empty = [(nodes.ceiling(name) - planned[name]) // wanted for name, wanted in requests.items()]
    most = np.where(usable, np.clip(np.minimum.reduce([*when_empty, at_most]), 0, pod_set.size), 0).astype(
        int
    )
    rows = np.repeat(np.arange(nodes.size), most)
    nth = np.arange(len(rows)) - np.repeat(np.cumsum(most) - most, most) + 1
    lacks = [nth - (nodes.free(name) - planned[name])[rows] / wanted for name, wanted in requests.items()]
    lack = np.maximum(np.maximum.reduce([*lacks, nth - free[rows]]), 0)
    # Among equals the nodes already kept stay, so that what was gathered there is not given away.
    order = np.lexsort((rows, ~own[rows], lack))
    rows, lack = rows[order], lack[order]
    if pod_set.topology:
        codes = nodes.label(pod_set.topology).codes[rows]
        roomy = [code for code in np.flatnonzero(np.bincount(codes) >= pod_set.size) if code != ABSENT]
        best = min(roomy, key=lambda code: lack[codes == code][: pod_set.size].sum(), default=-1)
        rows = rows[codes == best]
    return rows[: pod_set.size] if len(rows) >= pod_set.size else None
