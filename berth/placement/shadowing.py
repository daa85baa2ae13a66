"""Berth's opinion of what another scheduler or autoscaler has decided. It leaves the snapshot as it was."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from berth.model.hold import Hold
from berth.model.kinds import NODES, REQUESTS
from berth.model.pod import Pod
from berth.model.requests.admission import Absent
from berth.model.requests.booking import empty_slots
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.arrays import Mask
from berth.placement.bookings.fitting import Fit, Miss, fit
from berth.placement.bookings.pod_sets import Unbuildable, pod_sets_of
from berth.placement.bookings.shortage import explain
from berth.placement.filtering import filter_nodes, refusal_of
from berth.placement.placer import Placer, occupy
from berth.placement.sizing import sized
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

ROOM_USED = "the room was used"
_NODES_NAMED = 20


class Finding(StrEnum):
    POD_AGREED = "pod_agreed"
    WOULD_REFUSE = "would_refuse"
    WOULD_PLACE = "would_place"
    GANG_IN_PART = "gang_in_part"
    REQUEST_AGREED = "request_agreed"
    WOULD_NOT_PROVISION = "would_not_provision"
    WOULD_PROVISION = "would_provision"
    INCONCLUSIVE = "inconclusive"


class Opinion(NamedTuple):
    refusal: str = ""
    """Why Berth would say no. Empty if it would say yes."""
    nodes: tuple[str, ...] = ()
    """Where it finds room."""


def of_binding(snapshot: Snapshot, hold: Hold) -> Opinion:
    """Whether the pod passes on its node: among all other pods, or else among those bound no later.

    Either will do, since pods are not bound in the order in which they were decided.
    """
    if hold.node not in snapshot.objects(NODES):
        return Opinion("there is no such node")
    with snapshot.what_if():
        snapshot.drop_hold(hold.id)
        unbound = hold.pod._replace(node="")
        if (opinion := _of_pod(snapshot, unbound, [hold.node])).nodes:
            return opinion
        for later in paced([each.id for each in snapshot.holds.values() if each.since > hold.since]):
            snapshot.drop_hold(later)
        return _of_pod(snapshot, unbound, [hold.node])


def of_waiting_pod(snapshot: Snapshot, pod: Pod, nodes: Collection[str] = (), since: float = 0) -> Opinion:
    """Given the `nodes` that had room at `since`, only those count that have taken no pod since then."""
    return _of_pod(snapshot, pod, unused_since(snapshot, nodes, since) if nodes else None)


def unused_since(snapshot: Snapshot, nodes: Iterable[str], since: float) -> list[str]:
    rows = snapshot.nodes.row_of
    return [
        name
        for name in nodes
        if name in rows and all(each.since < since for each in snapshot.holds_at.get(rows[name], {}).values())
    ]


def of_requests(placer: Placer, asked: Mapping[str, Collection[str]]) -> dict[str, Opinion]:
    """Fits the requests with these UIDs, each on the nodes given for it, or on all if none are given.

    Provisioned requests take their room in the order of their provisioning, and the others get what is left.
    """
    snapshot = placer.snapshot
    live = [each for each in snapshot.objects(REQUESTS).values() if not each.ended_at]
    promised = sorted(
        (each for each in live if each.since(PROVISIONED)),
        key=lambda each: (each.since(PROVISIONED), each.created, each.title),
    )
    waiting = [each for each in live if each.uid in asked and not each.since(PROVISIONED)]
    with snapshot.what_if():
        return dict(_of_requests(placer, promised + waiting, asked))


def _of_requests(
    placer: Placer, requests: list[Request], asked: Mapping[str, Collection[str]]
) -> Iterator[tuple[str, Opinion]]:
    snapshot = placer.snapshot
    arrived = Counter(hold.pod.shape.ticket for hold in snapshot.holds.values())
    for request in paced(requests):
        try:
            sets = pod_sets_of(snapshot, request)
        except (Absent, Unbuildable) as error:
            yield request.uid, Opinion(str(error))
            continue
        consumers = sum(arrived[ticket] for ticket in request.tickets)
        wanted = empty_slots(sets, 1)[consumers:]
        if consumers and len(sets) > 1:
            wanted = ()  # there is no telling which sets have come, and a guess could be a false difference
        within = _mask(snapshot, asked.get(request.uid) or None)
        found = fit(placer, request, sets, wanted, within) if wanted else Fit(sets, [], [])
        if isinstance(found, Miss):
            yield request.uid, Opinion(explain(snapshot, request, found, lambda uid: _title(snapshot, uid)))
        else:
            yield request.uid, Opinion(nodes=tuple(sorted({slot.node for slot in found.slots})))
        if request.since(PROVISIONED):
            occupy(snapshot, found.placements)


def _of_pod(snapshot: Snapshot, pod: Pod, nodes: Iterable[str] | None) -> Opinion:
    charged = sized(snapshot, pod)
    if charged is None:
        return Opinion("its VirtualMachine does not exist")
    verdict = filter_nodes(snapshot, charged, _mask(snapshot, nodes))
    if verdict.feasible.any():
        rows = np.flatnonzero(verdict.feasible)[:_NODES_NAMED]
        return Opinion(nodes=tuple(snapshot.nodes.names[row] for row in rows))
    if nodes is None:
        return Opinion(refusal_of(snapshot, verdict).message)
    reasons = (str(cause.reason) for cause in refusal_of(snapshot, verdict).causes)
    return Opinion(", ".join(reasons) or ROOM_USED)


def _mask(snapshot: Snapshot, nodes: Iterable[str] | None) -> Mask | None:
    return None if nodes is None else snapshot.nodes.named(nodes)


def _title(snapshot: Snapshot, uid: str) -> str:
    return snapshot.objects(REQUESTS)[uid].title
