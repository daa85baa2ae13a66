"""A node must reach the pod's bound volumes, and have a volume, old or new, for each unbound claim."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from berth.model import kinds
from berth.model.cures import RELEASED
from berth.model.pod import Pod
from berth.model.storage.claim import Claim
from berth.model.storage.mounts import ClaimMount
from berth.placement.arrays import Mask
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot
from berth.placement.storage.choice import TAKES
from berth.placement.storage.claims import awaits_node, claim_for, claims_of
from berth.placement.storage.supply import Supply, reached
from berth.placement.time_limit import paced


class VolumeBinding(Rule):
    plugin = "VolumeBinding"
    cures = frozenset(
        {
            kinds.NODES.name,
            kinds.CSI_DRIVERS.name,
            kinds.STORAGE_CAPACITIES.name,
            kinds.STORAGE_CLASSES.name,
            kinds.VOLUME_CLAIMS.name,
            kinds.VOLUMES.name,
            RELEASED,  # with a hold go the volumes that it chose
        }
    )

    def objection(self, snapshot: Snapshot, pod: Pod) -> str:
        for mount in pod.shape.mounts.claims:
            if fault := _fault(pod, mount, claim_for(snapshot, pod.shape, mount)):
                return fault
        if any(not awaits_node(snapshot, claim) for claim in _unbound(snapshot, pod)):
            return "pod has unbound immediate PersistentVolumeClaims"
        return ""

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not pod.shape.mounts.claims:
            return
        unreached = np.zeros_like(candidates)
        for claim in paced(claims_of(snapshot, pod.shape)):
            if not claim.bound:
                continue
            if not (volume := snapshot.objects(kinds.VOLUMES).get(claim.volume)):
                reason = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
                yield Rejection(reason, ~unreached)
                break
            unreached |= ~reached(snapshot.nodes, volume.reach)
        yield Rejection("node(s) didn't match PersistentVolume's node affinity", unreached)
        if unbound := _unbound(snapshot, pod):
            supply = Supply(snapshot, unbound)
            yield Rejection("node(s) didn't find available persistent volumes to bind", supply.no_volume)
            yield Rejection("node(s) did not have enough free storage", supply.no_space)

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(_unbound(snapshot, pod))

    def take(self, snapshot: Snapshot, pod: Pod, row: int) -> dict[str, Any]:
        if not (unbound := _unbound(snapshot, pod)):
            return {}
        return {TAKES: [list(choice) for choice in Supply(snapshot, unbound).choices(row)]}


def _unbound(snapshot: Snapshot, pod: Pod) -> list[Claim]:
    return [claim for claim in claims_of(snapshot, pod.shape) if not claim.bound]


def _fault(pod: Pod, mount: ClaimMount, claim: Claim | None) -> str:
    named = f'persistentvolumeclaim "{mount.name}"'
    if claim is None:  # VolumeRestrictions has reported any other missing claim
        return f"waiting for ephemeral volume controller to create the {named}"
    if claim.lost:
        return f'{named} bound to non-existent persistentvolume "{claim.volume}"'
    if claim.terminating:
        return f"{named} is being deleted"
    if mount.owner and claim.owner != mount.owner:
        return f"PVC {claim.key} was not created for pod {pod.title} (pod is not owner)"
    return ""
