"""Some volumes cannot be shared: an inline disk within a node, a ReadWriteOncePod claim anywhere."""

from collections.abc import Iterable

import numpy as np

from berth.model.base import qualified
from berth.model.cures import RELEASED
from berth.model.hold import Hold, nomination_id
from berth.model.kinds import NODES, VOLUME_CLAIMS
from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.model.storage.mounts import Disk
from berth.placement.arrays import Mask
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot, View
from berth.placement.storage.claims import claim_for, claims_of
from berth.placement.storage.index import Bags, Index
from berth.placement.time_limit import paced

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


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


class VolumeRestrictions(Rule):
    plugin = "VolumeRestrictions"
    cures = frozenset({NODES.name, VOLUME_CLAIMS.name, RELEASED})

    def objection(self, snapshot: Snapshot, pod: Pod) -> str:
        for mount in pod.shape.mounts.claims:
            if not mount.ephemeral and not claim_for(snapshot, pod.shape, mount):
                return f'persistentvolumeclaim "{mount.name}" not found'
        return ""

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        disks, exclusive = pod.shape.mounts.disks, _exclusive_claims(snapshot, pod)
        if not disks and not exclusive:
            return
        mounted = snapshot.view(_Mounted)
        clashing = np.zeros_like(candidates)
        for disk in paced(disks):
            for read_only in (False,) if disk.read_only else (False, True):
                clashing[mounted.rows(Disk(id=disk.id, read_only=read_only), pod)] = True
        yield Rejection("node(s) had no available disk", clashing, hopeless=False)
        if any(mounted.rows(claim, pod) for claim in exclusive):
            yield Rejection(_IN_USE, ~clashing, hopeless=False)

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.mounts.disks or _exclusive_claims(snapshot, pod))


def _exclusive_claims(snapshot: Snapshot, pod: Pod) -> list[str]:
    claims = claims_of(snapshot, pod.shape, ephemeral=False)
    return [claim.key for claim in claims if "ReadWriteOncePod" in claim.needs.access_modes]


def _volumes(shape: Shape) -> list[Disk | str]:
    return [*shape.mounts.disks, *(qualified(shape.namespace, mount.name) for mount in shape.mounts.claims)]
