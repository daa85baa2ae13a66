"""The rules of volumes: sharing, attach limits, binding and zones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from berth.model.base import qualified
from berth.model.cures import PLACED, RELEASED
from berth.model.hold import Hold, nomination_id
from berth.model.kinds import (
    CSI_DRIVERS,
    CSI_NODES,
    NODES,
    STORAGE_CAPACITIES,
    STORAGE_CLASSES,
    VOLUME_ATTACHMENTS,
    VOLUME_CLAIMS,
    VOLUMES,
)
from berth.model.node import ZONE
from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.model.storage.attachable import Attachable
from berth.model.storage.claim import Claim
from berth.model.storage.mounts import ClaimMount, Disk
from berth.placement.arguments import VolumeBindingArgs
from berth.placement.arrays import ABSENT, Mask
from berth.placement.indexes import Bags, Index
from berth.placement.nodes import NodeTable
from berth.placement.rule import PreBind, Reason, Rejection, Rule, slots_on
from berth.placement.snapshot import Snapshot, View
from berth.placement.storage.attached import UNLIMITED, Attached, NominatedVolumes, use_by
from berth.placement.storage.claims import TAKES, awaits_node, claim_for, claims_of, class_of, unbound_claims
from berth.placement.storage.matching import FreeStorage, VolumeMatch, reached
from berth.placement.time_limit import paced

_NO_CLAIM = Reason("ClaimNotFound", 'persistentvolumeclaim "{claim}" not found')
_DISK_IN_USE = Reason("DiskInUse", "node(s) had no available disk")
_CLAIM_IN_USE = Reason(
    "ReadWriteOncePodInUse",
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod",
)
_NO_DRIVER = Reason("CSIDriverMissing", "{driver} CSI driver is not installed on the node")
_TOO_MANY = Reason("MaxVolumeCount", "node(s) exceed max volume count")
_NOT_CREATED = Reason(
    "ClaimNotCreated", 'waiting for ephemeral volume controller to create the persistentvolumeclaim "{claim}"'
)
_LOST = Reason(
    "ClaimLost", 'persistentvolumeclaim "{claim}" bound to non-existent persistentvolume "{volume}"'
)
_DELETED = Reason("ClaimTerminating", 'persistentvolumeclaim "{claim}" is being deleted')
_NOT_OWNED = Reason("ClaimNotOwned", "PVC {claim} was not created for pod {pod} (pod is not owner)")
_IMMEDIATE = Reason("ClaimUnbound", "pod has unbound immediate PersistentVolumeClaims")
_VOLUME_GONE = Reason(
    "VolumeGone", "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
)
_UNREACHED = Reason("VolumeNodeAffinity", "node(s) didn't match PersistentVolume's node affinity")
_NO_VOLUME = Reason("NoVolumeToBind", "node(s) didn't find available persistent volumes to bind")
_NO_SPACE = Reason("InsufficientStorage", "node(s) did not have enough free storage")
_NO_SUCH_VOLUME = Reason("VolumeNotFound", 'persistentvolume "{volume}" not found')
_OTHER_ZONE = Reason("VolumeZoneConflict", "node(s) had no available volume zone")

_REGION = "topology.kubernetes.io/region"
_FALLBACK = {
    ZONE: ZONE,
    _REGION: _REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
}
"""Each label that counts, and the one to read on a node that lacks it."""


class _VolumeRule(Rule):
    def affected_by(self, snapshot: Snapshot, pod: Pod, other: Shape) -> bool:
        return all(each.claims or each.disks or each.attachables for each in (pod.shape.mounts, other.mounts))


class _Mounted(View):
    """Where each inline disk and each claim is mounted, or will be by a nominee."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._rows = Bags[Disk | str, int]()
        self._nominees = Index[Disk | str, str, Hold]()
        for row, holds in snapshot.nominations_at.items():
            for hold in holds.values():
                self.nomination_changed(hold, row, +1)

    def rows(self, volume: Disk | str, pod: Pod) -> list[int]:
        """Those that count against this pod."""
        nominated = (
            self.snapshot.nodes.row_of[hold.node]
            for hold in self._nominees.values(volume)
            if hold.pod.shape.priority >= pod.shape.priority and hold.id != nomination_id(pod.uid)
        )
        return [*self._rows.members(volume), *nominated]

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        for volume in _volumes(hold.pod.shape):
            self._rows.add(volume, row, sign)

    def nomination_changed(self, hold: Hold, row: int, sign: int) -> None:
        for volume in _volumes(hold.pod.shape):
            self._nominees.set(volume, hold.id, hold if sign > 0 else None)


class VolumeRestrictions(_VolumeRule):
    """Some volumes cannot be shared: an inline disk within a node, a ReadWriteOncePod claim anywhere."""

    cures = frozenset({NODES.name, VOLUME_CLAIMS.name, RELEASED})

    def pre_filter(self, snapshot: Snapshot, pod: Pod) -> Reason | None:
        for mount in pod.shape.mounts.claims:
            if not mount.ephemeral and not claim_for(snapshot, pod.shape, mount):
                return _NO_CLAIM.about(claim=mount.name)
        return None

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        disks, exclusive = pod.shape.mounts.disks, _exclusive_claims(snapshot, pod)
        if not disks and not exclusive:
            return
        mounted = snapshot.view(_Mounted)
        clashing = np.zeros_like(candidates)
        for disk in paced(disks):
            for read_only in (False,) if disk.read_only else (False, True):
                clashing[mounted.rows(Disk(id=disk.id, read_only=read_only), pod)] = True
        yield Rejection(_DISK_IN_USE, clashing, unresolvable=False)
        if any(mounted.rows(claim, pod) for claim in exclusive):
            yield Rejection(_CLAIM_IN_USE, ~clashing, unresolvable=False)

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.mounts.disks or _exclusive_claims(snapshot, pod))


def _exclusive_claims(snapshot: Snapshot, pod: Pod) -> list[str]:
    if not pod.shape.mounts.claims:
        return []
    claims = claims_of(snapshot, pod.shape, ephemeral=False)
    return [claim.key for claim in claims if "ReadWriteOncePod" in claim.needs.access_modes]


def _volumes(shape: Shape) -> list[Disk | str]:
    return [*shape.mounts.disks, *(qualified(shape.namespace, mount.name) for mount in shape.mounts.claims)]


class VolumeLimits(_VolumeRule):
    """A CSI driver attaches no more volumes to a node than the node's CSINode says."""

    plugin = "NodeVolumeLimits"
    cures = frozenset(
        {
            NODES.name,
            CSI_DRIVERS.name,
            CSI_NODES.name,
            STORAGE_CLASSES.name,
            VOLUME_ATTACHMENTS.name,
            VOLUME_CLAIMS.name,
            VOLUMES.name,
            RELEASED,
            PLACED,  # a volume that another pod brings to a node is free there
        }
    )

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not (wanted := _volumes_by_driver(snapshot, pod)):
            return
        attached = snapshot.view(Attached)
        for driver, absent in _awaited_drivers(snapshot, wanted):
            yield Rejection(_NO_DRIVER.about(driver=driver), candidates & absent)
            candidates = candidates & ~absent
        full = np.zeros_like(candidates)
        for driver, volumes in wanted.items():
            if (room := attached.room(driver)) is not None:
                added = np.full(len(room), len(volumes))
                for volume in paced(volumes):
                    added[attached.rows_mounting(volume)] -= 1
                if snapshot.nominations:
                    room = snapshot.view(NominatedVolumes).left_for(pod, driver, room)
                full |= added > np.maximum(room, 0)
        yield Rejection(_TOO_MANY, candidates & full, unresolvable=False)

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        if not (drivers := _volumes_by_driver(snapshot, pod)):
            return False
        rooms = (snapshot.view(Attached).room(driver) for driver in drivers)
        return any(room is not None and room.min() < UNLIMITED for room in rooms)

    def ineligible(self, snapshot: Snapshot, pod: Pod) -> Iterable[Mask]:
        return (absent for _, absent in _awaited_drivers(snapshot, _volumes_by_driver(snapshot, pod)))

    def lost_slots(self, snapshot: Snapshot, slots: Sequence[Hold]) -> Iterable[Hold]:
        return ()  # a driver is absent for a moment whenever it restarts


def _awaited_drivers(snapshot: Snapshot, drivers: Iterable[str]) -> Iterator[tuple[str, Mask]]:
    """Each that must have registered on the node, and the nodes where it has not."""
    for driver in sorted(drivers):
        if (traits := snapshot.objects(CSI_DRIVERS).get(driver)) and traits.awaited:
            yield driver, ~snapshot.view(Attached).registered(driver)


def _volumes_by_driver(snapshot: Snapshot, pod: Pod) -> dict[str, list[Attachable]]:
    mounts = pod.shape.mounts
    if not mounts.claims and not mounts.attachables:
        return {}
    volumes = defaultdict(list)
    for volume in use_by(snapshot, pod.shape).volumes:
        volumes[volume.driver].append(volume)
    return volumes


class VolumeBinding(_VolumeRule):
    """A node must reach the pod's bound volumes, and have a volume, old or new, for each unbound claim."""

    Args = VolumeBindingArgs
    cures = frozenset(
        {
            NODES.name,
            CSI_DRIVERS.name,
            STORAGE_CAPACITIES.name,
            STORAGE_CLASSES.name,
            VOLUME_CLAIMS.name,
            VOLUMES.name,
            RELEASED,  # with a hold go the volumes that it chose
        }
    )

    def pre_filter(self, snapshot: Snapshot, pod: Pod) -> Reason | None:
        if not pod.shape.mounts.claims:
            return None
        for mount in pod.shape.mounts.claims:
            if fault := _fault(pod, mount, claim_for(snapshot, pod.shape, mount)):
                return fault
        unbound = unbound_claims(snapshot, pod.shape)
        if immediate := [each for each in unbound if not awaits_node(snapshot, each)]:
            return _IMMEDIATE._replace(objects=tuple(("claim", each.name) for each in immediate))
        return None

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not pod.shape.mounts.claims:
            return
        unreached = np.zeros_like(candidates)
        for claim in paced(claims_of(snapshot, pod.shape)):
            if not claim.bound:
                continue
            if not (volume := snapshot.objects(VOLUMES).get(claim.volume)):
                yield Rejection(_VOLUME_GONE.about(claim=claim.name), ~unreached)
                break
            unreached |= ~reached(snapshot.nodes, volume.reach)
        yield Rejection(_UNREACHED, unreached)
        if unbound := unbound_claims(snapshot, pod.shape):
            match, claims = VolumeMatch(snapshot, unbound), tuple(("claim", each.name) for each in unbound)
            yield Rejection(_NO_VOLUME._replace(objects=claims), match.no_volume)
            yield Rejection(_NO_SPACE._replace(objects=claims), match.no_space)

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.mounts.claims and unbound_claims(snapshot, pod.shape))

    def ineligible(self, snapshot: Snapshot, pod: Pod) -> Iterable[Mask]:
        nodes, volumes = snapshot.nodes, snapshot.objects(VOLUMES)
        for claim in paced(claims_of(snapshot, pod.shape)):
            if volume := volumes.get(claim.volume):
                yield ~reached(nodes, volume.reach)
            elif claim.selected_node:
                yield ~nodes.named([claim.selected_node])
            elif (
                (of := class_of(snapshot, claim))
                and of.provisions
                and not snapshot.view(FreeStorage).has_volume_for(claim)
            ):
                yield ~reached(nodes, of.reach)

    def lost_slots(self, snapshot: Snapshot, slots: Sequence[Hold]) -> Iterable[Hold]:
        # Not for want of capacity: a driver may subtract a new volume while its hold still counts it.
        return slots_on(snapshot, slots, self.ineligible(snapshot, slots[0].pod))

    def reserve(self, snapshot: Snapshot, pod: Pod, row: int, booked: Mapping[str, Any]) -> dict[str, Any]:
        if not (unbound := unbound_claims(snapshot, pod.shape)):
            return {}
        return {TAKES: [list(choice) for choice in VolumeMatch(snapshot, unbound).choices(row)]}

    def pre_bind(self, hold: Hold) -> PreBind | None:
        return PreBind.BIND_VOLUMES if TAKES in hold.takes else None


def _fault(pod: Pod, mount: ClaimMount, claim: Claim | None) -> Reason | None:
    if claim is None:
        return (_NOT_CREATED if mount.ephemeral else _NO_CLAIM).about(claim=mount.name)
    if claim.lost:
        return _LOST.about(claim=mount.name, volume=claim.volume)
    if claim.terminating:
        return _DELETED.about(claim=mount.name)
    if mount.owner and claim.owner != mount.owner:
        return _NOT_OWNED.about(claim=claim.key, pod=pod.title)
    return None


class VolumeZone(Rule):
    """A node must be in the zone and region that the labels of the pod's bound volumes name."""

    cures = frozenset({NODES.name, VOLUME_CLAIMS.name, VOLUMES.name})

    def pre_filter(self, snapshot: Snapshot, pod: Pod) -> Reason | None:
        for name in _volume_names(snapshot, pod) if pod.shape.mounts.claims else ():
            if name not in snapshot.objects(VOLUMES):
                return _NO_SUCH_VOLUME.about(volume=name)
        return None

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not pod.shape.mounts.claims:
            return
        outside = [
            _outside(snapshot.nodes, key, value)
            for name in paced(_volume_names(snapshot, pod))
            for key, value in snapshot.objects(VOLUMES)[name].labels.items()
            if key in _FALLBACK
        ]
        if outside:
            yield Rejection(_OTHER_ZONE, np.logical_or.reduce(outside))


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
