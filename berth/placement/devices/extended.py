"""Extended resources that a DeviceClass serves, on nodes whose allocatable lacks them.

There the resource is no sum. The pod gets devices as if it had a claim, which is made before it is bound.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from berth.model.claims import Alternative, ClaimSpec
from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.arrays import Mask
from berth.placement.devices.needs import Need
from berth.placement.snapshot import Snapshot

EXTENDED = "(extended resources)"
"""Stands for the pod's name for that claim. No real one can have it."""


def served_resources(snapshot: Snapshot, shape: Shape) -> list[str]:
    """Those of its requests that some class serves."""
    classes = snapshot.nodes.device_classes
    return sorted(classes.keys() & shape.requests.keys()) if classes else []


def request_name(resource: str) -> str:
    """A slash would make it a subrequest's."""
    return resource.replace("/", "_")


def extended_needs(snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterator[tuple[Mask, list[Need]]]:
    """Splits the candidates by what they must serve by devices, and gives that as one more need, or none."""
    nodes = snapshot.nodes
    groups: list[tuple[Mask, tuple[str, ...]]] = [(candidates, ())]
    for resource in served_resources(snapshot, pod.shape):
        lacking = nodes.allocatable[resource] == 0
        groups = [
            (part, resources)
            for mask, so_far in groups
            for part, resources in ((mask & lacking, (*so_far, resource)), (mask & ~lacking, so_far))
            if np.count_nonzero(part)
        ]
    for mask, resources in groups:
        yield mask, [Need(EXTENDED, extended_spec(snapshot, pod.shape, resources))] if resources else []


def extended_spec(snapshot: Snapshot, shape: Shape, resources: Iterable[str]) -> ClaimSpec:
    classes = snapshot.nodes.device_classes
    requests = (
        Alternative(name=request_name(each), device_class=classes[each], count=shape.requests[each])
        for each in resources
    )
    return ClaimSpec(requests=tuple((each,) for each in requests))
