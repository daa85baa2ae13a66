"""One pass over a request's sets in a given order. Each gets its domains, and no choice is taken back."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from berth.model.requests.booking import PodSet, request_of
from berth.placement.arrays import Mask
from berth.placement.bookings.domains import DomainRoom, Domains, Need, Needs, by_group, narrowed, place
from berth.placement.bookings.index import Slots
from berth.placement.placer import Placement, Placer, occupy
from berth.placement.time_limit import paced

MOST_DOMAINS = 256
"""How many domains are tried for one group of sets, among those that have the resources for it."""
_MOST_PREFERRED = 4
_MOST_ROUNDS = 16


class Pass(NamedTuple):
    placements: list[Placement]
    left: Needs

    def then(self, later: "Pass") -> "Pass":
        return Pass(self.placements + later.placements, later.left)


def place_in_order(placer: Placer, sets: Sequence[PodSet], needs: Needs) -> Pass:
    """Adds what it places to the snapshot, so use it inside `what_if`."""
    groups = by_group(sets, needs)
    placements, left, without_domain = list[Placement](), dict[int, Need](), set[int]()
    for group in paced(groups):
        pod_set = max((sets[index] for index in group), key=lambda each: each.preferred)
        done = _place_group(placer, pod_set, group)
        placements += done.placements
        left |= done.left
        if pod_set.topology and pod_set.domain is None and not done.placements:
            without_domain.update(group)
    if len(groups) > 1:  # a set's affinity or spread may have been waiting for a later one
        again = _place_all(
            placer, {index: left.pop(index) for index in list(left) if index not in without_domain}
        )
        return Pass(placements + again.placements, {**left, **again.left})
    return Pass(placements, left)


def _place_group(placer: Placer, pod_set: PodSet, needs: Needs) -> Pass:
    if not pod_set.topology or pod_set.domain is not None:
        return _place_close(placer, pod_set.preferred, needs)
    domains = Domains.of(placer.snapshot.nodes, pod_set.topology)
    room = DomainRoom(placer, domains, needs)
    best = Pass([], needs)
    for number in list(islice(room.could_hold_all(), MOST_DOMAINS)) or room.roomiest()[:1]:
        with placer.snapshot.what_if():
            tried = _place_close(placer, pod_set.preferred, narrowed(needs, domains.nodes_in([number])))
        best = max(best, tried, key=lambda each: len(each.placements))
        if not best.left:
            break
    occupy(placer.snapshot, best.placements)
    return best


def _place_close(placer: Placer, label: str, needs: Needs) -> Pass:
    """Fills the label's roomiest domains until the rest fit in one, and takes the tightest for those."""
    if not label:
        return _place_all(placer, needs)
    domains = Domains.of(placer.snapshot.nodes, label)
    used = domains.around(_booked_nodes(placer, needs))
    done = _place_on(placer, needs, used) if used.any() else Pass([], needs)
    for _ in range(_MOST_ROUNDS):
        if not done.left:
            break
        room = DomainRoom(placer, domains, narrowed(done.left, ~used))
        for number in filter(room.is_likely, islice(room.could_hold_all(), _MOST_PREFERRED)):
            with placer.snapshot.what_if():
                tried = _place_on(placer, done.left, used | domains.nodes_in([number]))
            if not tried.left:
                occupy(placer.snapshot, tried.placements)
                return done.then(tried)
        if not (roomiest := room.roomiest()):
            break
        used = used | domains.nodes_in(roomiest)
        done = done.then(_place_on(placer, done.left, used))
    return done.then(_place_all(placer, done.left))


def _booked_nodes(placer: Placer, needs: Needs) -> Mask:
    """Where these sets have slots already."""
    pods = [need.pods[0] for need in needs.values()]
    slots = placer.snapshot.view(Slots).by_request.get(request_of(pods[0].uid), {})
    return placer.snapshot.nodes.named(
        slot.node for key in {pod.shape.key for pod in pods} for slot in slots.get(key, {}).values()
    )


def _place_on(placer: Placer, needs: Needs, nodes: Mask) -> Pass:
    """The pods that are left over may still use all their nodes."""
    done = _place_all(placer, narrowed(needs, nodes))
    left = {index: need._replace(nodes=needs[index].nodes) for index, need in done.left.items()}
    return Pass(done.placements, left)


def _place_all(placer: Placer, needs: Needs) -> Pass:
    """Again while any pod is placed, since that can open nodes to another set."""
    placements: list[Placement] = []
    while True:
        before, left = len(placements), {}
        for index, need in paced(needs.items()):
            placements += (placed := place(placer, need))
            if len(placed) < len(need.pods):
                left[index] = need._replace(pods=need.pods[len(placed) :])
        if len(needs) == 1 or len(placements) == before:
            return Pass(placements, left)
        needs = left
