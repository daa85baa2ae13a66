"""A CSI driver attaches no more volumes to a node than the node's CSINode says."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from berth.model import kinds
from berth.model.cures import PLACED, RELEASED
from berth.model.pod import Pod
from berth.model.storage.attachable import Attachable
from berth.placement.arrays import Mask
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot
from berth.placement.storage.attached import UNLIMITED, Attached, use_by
from berth.placement.storage.nominated import NominatedVolumes
from berth.placement.time_limit import paced


class VolumeLimits(Rule):
    plugin = "NodeVolumeLimits"
    cures = frozenset(
        {
            kinds.NODES.name,
            kinds.CSI_DRIVERS.name,
            kinds.CSI_NODES.name,
            kinds.STORAGE_CLASSES.name,
            kinds.VOLUME_ATTACHMENTS.name,
            kinds.VOLUME_CLAIMS.name,
            kinds.VOLUMES.name,
            RELEASED,
            PLACED,  # a volume that another pod brings to a node is free there
        }
    )

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not (wanted := _volumes_by_driver(snapshot, pod)):
            return
        attached = snapshot.view(Attached)
        for driver in sorted(wanted):
            if (traits := snapshot.objects(kinds.CSI_DRIVERS).get(driver)) and traits.awaited:
                absent = candidates & ~attached.registered(driver)
                yield Rejection(f"{driver} CSI driver is not installed on the node", absent)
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
        yield Rejection("node(s) exceed max volume count", candidates & full, hopeless=False)

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        rooms = (snapshot.view(Attached).room(driver) for driver in _volumes_by_driver(snapshot, pod))
        return any(room is not None and room.min() < UNLIMITED for room in rooms)


def _volumes_by_driver(snapshot: Snapshot, pod: Pod) -> dict[str, list[Attachable]]:
    mounts = pod.shape.mounts
    if not mounts.claims and not mounts.attachables:
        return {}
    volumes = defaultdict(list)
    for volume in use_by(snapshot, pod.shape).volumes:
        volumes[volume.driver].append(volume)
    return volumes
