"""Says what a request is short of, and which bookings are in its way."""

from collections import Counter
from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

import numpy as np

from berth.model.constraints import Toleration
from berth.model.cures import RELEASED
from berth.model.gangs.membership import gang_title
from berth.model.kinds import NODES, REQUESTS
from berth.model.pod import Pod
from berth.model.requests.admission import is_extended_resource
from berth.model.requests.booking import PodSet, request_of, stand_in
from berth.model.requests.request import Request
from berth.model.shape import Shape
from berth.placement.arrays import ABSENT, Mask
from berth.placement.bookings.arrivals import ready_nodes
from berth.placement.bookings.fitting import Miss
from berth.placement.bookings.index import Slots
from berth.placement.bookings.keeping import kept_room
from berth.placement.filtering import coupling_rules, eligible, filter_nodes, refusal_of
from berth.placement.matching import untolerated
from berth.placement.nominees import room_for
from berth.placement.placer import occupy
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time

_MOST_NAMED = 3
_NEED = ("needs", "need")
_TOLERATION_HINT = (
    "if the API server runs ExtendedResourceToleration, set BERTH_EXTENDED_RESOURCE_TOLERATION=true"
)


class Lack(NamedTuple):
    """What pods lack, in words that follow their number."""

    text: str
    gist: str
    verb: tuple[str, str] = ("cannot", "cannot")
    """For one pod, and for several."""

    def said_of(self, count: int) -> str:
        return f"{self.verb[count > 1]} {self.text}"


class Shortage(NamedTuple):
    lack: str
    gist: str
    """The same for shortages that differ only in their counts and holders."""
    holders: Mapping[str, str]
    """What to say of each request that is in the way, by UID."""

    @property
    def message(self) -> str:
        return "; ".join([self.lack, *self.holders.values()])


def explain(snapshot: Snapshot, request: Request, miss: Miss, describe: Callable[[str], str]) -> str:
    return shortage_of(snapshot, request, miss, describe).message


def shortage_of(snapshot: Snapshot, request: Request, miss: Miss, describe: Callable[[str], str]) -> Shortage:
    """`describe` names the request with a given UID, and says until when it has its room."""
    fitting, short = len(miss.placements), sum(miss.short.values())
    parts, gists = [f"{fitting} of {fitting + short} pods fit"], []
    lacks, wanted = lacks_of(snapshot, request, miss)
    for index, count in sorted(miss.short.items()):
        which = f' of "{request.pod_sets[index][0]}"' if len(request.pod_sets) > 1 else ""
        parts.append(f"{count}{which} {lacks[index].said_of(count)}")
        gists.append(f"{index} {lacks[index].gist}")
    if any(_lacks_toleration(snapshot, miss.sets[index].shape) for index in miss.short):
        parts.append(_TOLERATION_HINT)
        gists.append(_TOLERATION_HINT)
    return Shortage("; ".join(parts), "; ".join(gists), in_the_way(snapshot, {request.uid}, wanted, describe))


def lacks_of(snapshot: Snapshot, request: Request, miss: Miss) -> tuple[dict[int, Lack], Mask]:
    """What each short set lacks, and the nodes that any of them could use."""
    lacks, wanted = {}, np.zeros(snapshot.nodes.size, dtype=bool)
    with snapshot.what_if():
        occupy(snapshot, miss.placements)
        for index in miss.short:
            check_time()
            pod = stand_in(request, miss.sets[index].shape, "short")
            nodes = eligible(snapshot, pod)
            wanted |= nodes
            lacks[index] = _lack(snapshot, miss.sets[index], pod, nodes)
    return lacks, wanted


def in_the_way(
    snapshot: Snapshot, own: Set[str], wanted: Mask, describe: Callable[[str], str]
) -> dict[str, str]:
    """What to say of each other request or gang that has slots on the wanted nodes, or keeps freed room."""
    holders = {
        uid: f"{slots} {'is' if slots == 1 else 'are'} held by {gang_title(uid) or describe(uid)}"
        for uid, slots in _holders(snapshot, own, wanted).most_common(_MOST_NAMED)
    }
    kept, requests = {request_of(hold.id) for hold in kept_room(snapshot)} - own, snapshot.objects(REQUESTS)
    titles = ((requests[uid].title if uid in requests else gang_title(uid), uid) for uid in kept)
    keepers = sorted(each for each in titles if each[0])
    return holders | {uid: f"freed room is kept for {title}" for title, uid in keepers[:_MOST_NAMED]}


def cures_for(snapshot: Snapshot, request: Request, sets: tuple[PodSet, ...]) -> frozenset[str]:
    """The changes that can help: with what bars a set's first pod, and with what may bar its later ones."""
    cures = {NODES.name, RELEASED}
    for pod_set in sets:
        check_time()
        pod = stand_in(request, pod_set.shape, "short")
        cures |= refusal_of(snapshot, filter_nodes(snapshot, pod)).cures
        cures.update(*(rule.cures for rule in coupling_rules(snapshot, pod)))
    return frozenset(cures)


def _lack(snapshot: Snapshot, pod_set: PodSet, pod: Pod, nodes: Mask) -> Lack:
    verdict = filter_nodes(snapshot, pod)
    if (verdict.feasible & ready_nodes(snapshot)).any():
        if pod_set.topology and (snapshot.nodes.label(pod_set.topology).codes == ABSENT).all():
            return Lack(f"a node with the label {pod_set.topology}", "label", _NEED)
        if pod_set.topology:
            return Lack(f"room in the same {pod_set.topology}", "domain", _NEED)
        return Lack("be placed with the rest", "rest")
    if verdict.feasible.any():
        return Lack("room only on nodes that are not Ready", "not Ready", ("has", "have"))
    lacking = {
        name: nodes & (room < pod.shape.requests[name]) for name, room in room_for(snapshot, pod).items()
    }
    if not nodes.any() or (nodes & ~np.logical_or.reduce(list(lacking.values()))).any():
        refusal = refusal_of(snapshot, verdict)
        return Lack(f"be placed ({refusal.message.removesuffix('.')})", refusal.gist)
    everywhere = [name for name, short in lacking.items() if short.sum() == nodes.sum()]
    somewhere = [name for name, short in lacking.items() if short.any()]
    resources = " and ".join(sorted(everywhere or somewhere))
    return Lack(resources, resources, _NEED)


def _lacks_toleration(snapshot: Snapshot, shape: Shape) -> bool:
    """Whether it is kept off nodes by a taint that is named after a resource that it requests."""
    named = [name for name in shape.requests if is_extended_resource(name)]
    if not named:
        return False
    more = (*shape.tolerations, *(Toleration(key=name, operator="Exists") for name in named))
    now, then = (untolerated(snapshot.nodes, each, ("NoSchedule",)) for each in (shape.tolerations, more))
    return bool(((now > 0) & (then == 0)).any())


def _holders(snapshot: Snapshot, own: Set[str], wanted: Mask) -> Counter[str]:
    """The open slots that other requests have on the nodes that this one could use."""
    slots = snapshot.view(Slots)
    return +Counter({uid: slots.count_on(uid, wanted) for uid in sorted(slots.by_request) if uid not in own})
