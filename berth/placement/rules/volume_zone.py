"""A node must be in the zone and region that the labels of the pod's bound volumes name."""

from collections.abc import Iterable, Iterator

import numpy as np

from berth.model.kinds import NODES, VOLUME_CLAIMS, VOLUMES
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.columns import ABSENT
from berth.placement.nodes import NodeTable
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot
from berth.placement.storage.claims import claims_of
from berth.placement.time_limit import paced

_ZONE, _REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
_FALLBACK = {
    _ZONE: _ZONE,
    _REGION: _REGION,
    "failure-domain.beta.kubernetes.io/zone": _ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
}
"""Each label that counts, and the one to read on a node that lacks it."""


class VolumeZone(Rule):
    plugin = "VolumeZone"
    cures = frozenset({NODES.name, VOLUME_CLAIMS.name, VOLUMES.name})

    def objection(self, snapshot: Snapshot, pod: Pod) -> str:
        missing = (name for name in _volume_names(snapshot, pod) if name not in snapshot.objects(VOLUMES))
        return next((f'persistentvolume "{name}" not found' for name in missing), "")

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        outside = [
            _outside(snapshot.nodes, key, value)
            for name in paced(_volume_names(snapshot, pod))
            for key, value in snapshot.objects(VOLUMES)[name].labels.items()
            if key in _FALLBACK
        ]
        if outside:
            yield Rejection("node(s) had no available volume zone", np.logical_or.reduce(outside))


def _volume_names(snapshot: Snapshot, pod: Pod) -> Iterator[str]:
    return (claim.volume for claim in claims_of(snapshot, pod.shape, ephemeral=False) if claim.volume)


def _outside(nodes: NodeTable, key: str, value: str) -> Mask:
    """A node with no zone or region at all is never outside: the cluster may have only one."""
    allowed = value.split("__")
    if not all(allowed):  # Kubernetes ignores a malformed list
        return np.zeros(nodes.size, dtype=bool)
    own = nodes.label(key)
    inside = np.where(own.codes != ABSENT, own.among(allowed), nodes.label(_FALLBACK[key]).among(allowed))
    located: Mask = np.logical_or.reduce([nodes.label(each).codes != ABSENT for each in _FALLBACK])
    return located & ~inside
