"""Turns members of a gang into a request, which is what the search for a booking and kept room take."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from berth.model.hold import HoldState, hold_for
from berth.model.pod import Pod
from berth.model.requests.booking import PodSet, Slot, empty_slots, slot_id, stand_in
from berth.model.requests.request import Request
from berth.model.shape import Shape, per_shape
from berth.placement.alike import Likeness
from berth.placement.gangs.gang import Gang, membership_of
from berth.placement.gangs.index import Members
from berth.placement.placer import Placement
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_ALL_MEMBERS = "gang"


class Ask(NamedTuple):
    request: Request
    """It exists nowhere. Its UID is the gang's key."""
    sets: tuple[PodSet, ...]
    pods: Sequence[Pod]
    """Set by set."""

    @property
    def slots(self) -> tuple[Slot, ...]:
        """One for each pod, in the same order."""
        return empty_slots(self.sets, 0)

    def for_members(self, placements: Iterable[Placement]) -> list[Placement]:
        """The search's placements, each for the pod that its slot stands for."""
        pods = {
            slot_id(self.request.uid, slot.name): pod for slot, pod in zip(self.slots, self.pods, strict=True)
        }
        return [
            Placement(
                hold_for(pods[hold.id], hold.node, HoldState.BINDING)._replace(takes=hold.takes), coupled
            )
            for hold, coupled in placements
        ]

    def anonymous(self, snapshot: Snapshot) -> Request:
        """With pod sets that are equal for gangs that are sure to get the same verdict."""
        name_of = snapshot.view(Likeness).name_of
        sets = (
            (repr((name_of(stand_in(self.request, each.shape, "")), *each[2:])), each.size)
            for each in paced(self.sets)
        )
        return self.request.model_copy(update={"pod_sets": tuple(sets)})


def request_for(gang: Gang) -> Request:
    created = min((pod.created for pod in gang.waiting), default=0)
    return Request(uid=gang.key, namespace=gang.name.namespace, name=gang.name.name, created=created)


def ask_for(snapshot: Snapshot, gang: Gang, pods: Iterable[Pod]) -> Ask:
    groups = list(alike(snapshot, pods))
    sets = tuple(pod_set_of(snapshot, own[0], len(own)) for own in paced(groups))
    return Ask(request_for(gang), sets, [pod for own in groups for pod in own])


def alike(snapshot: Snapshot, pods: Iterable[Pod]) -> Iterator[list[Pod]]:
    groups: dict[str, list[Pod]] = {}
    name_of = snapshot.view(Likeness).name_of
    for pod in paced(pods):
        groups.setdefault(name_of(pod), []).append(pod)
    yield from groups.values()


def pod_set_of(snapshot: Snapshot, pod: Pod, size: int) -> PodSet:
    member = membership_of(pod)
    topology = member.topology
    return PodSet(
        _as_a_template(pod.shape),
        size,
        topology=topology.required,
        domain=snapshot.view(Members).domain_for(member),
        group=topology.pod_set_group_name or _ALL_MEMBERS,
        preferred=topology.preferred,
    )


@per_shape
def _as_a_template(shape: Shape) -> Shape:
    """No gang, as the search applies the topology itself. No ticket, as slots were taken before it."""
    return shape.changed(gang=None, ticket=None)
