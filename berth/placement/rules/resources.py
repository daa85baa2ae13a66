"""A pod's requests must fit in what the node has left, less what is kept for nominees."""

from collections.abc import Iterable

import numpy as np

from berth.model.cures import RELEASED
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.placement.arrays import Counts, Mask
from berth.placement.nominees import Nominees
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot


class Resources(Rule):
    plugin = "NodeResourcesFit"
    cures = frozenset({NODES.name, RELEASED})

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        for resource, room in room_for(snapshot, pod).items():
            wanted = pod.shape.requests[resource]
            if resource == "pods":
                yield Rejection("Too many pods", room < wanted, hopeless=False)
            else:
                too_small = snapshot.nodes.allocatable[resource] < wanted
                yield Rejection(f"Insufficient {resource}", room < wanted, too_small)


def room_for(snapshot: Snapshot, pod: Pod) -> dict[str, Counts]:
    """What each node has for this pod, of each resource that it requests."""
    nodes = snapshot.nodes
    room = {resource: nodes.free(resource) for resource, wanted in pod.shape.requests.items() if wanted}
    if snapshot.nominations:
        snapshot.view(Nominees).deduct(room, pod)
    return room


def copies_fitting(snapshot: Snapshot, pod: Pod) -> Counts:
    """How many such pods each node has the resources for."""
    requests = pod.shape.requests
    copies = [room // requests[resource] for resource, room in room_for(snapshot, pod).items()]
    fewest: Counts = np.minimum.reduce(copies)
    return np.maximum(fewest, 0)
