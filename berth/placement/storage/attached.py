"""How many more volumes each CSI driver can attach to each node, kept up to date change by change."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from berth.model.base import Slim, qualified
from berth.model.hold import Hold, nomination_id
from berth.model.kinds import (
    CSI_NODES,
    NODES,
    STORAGE_CLASSES,
    VOLUME_ATTACHMENTS,
    VOLUME_CLAIMS,
    VOLUMES,
    Kind,
)
from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.model.storage.attachable import Attachable, driver_of
from berth.model.storage.csi import Attachment
from berth.placement.arrays import Counts, Mask
from berth.placement.indexes import Bags, Index
from berth.placement.nominees import Nominees
from berth.placement.snapshot import Snapshot, View
from berth.placement.storage.claims import claim_for, class_of

UNLIMITED = 2**40
_ANY_CLASS = (STORAGE_CLASSES.name, "")

Source = tuple[str, str]
"""An object that a count rests on: its kind's name and its key."""


class Use(NamedTuple):
    """The volumes of one pod or one VolumeAttachment."""

    volumes: set[Attachable]
    sources: set[Source]


def use_by(snapshot: Snapshot, shape: Shape, holder: str = "") -> Use:
    """A claim with no volume yet counts as one of its class's provisioner."""
    use = Use(set(shape.mounts.attachables), set())
    for mount in shape.mounts.claims:
        use.sources.add((VOLUME_CLAIMS.name, qualified(shape.namespace, mount.name)))
        if not (claim := claim_for(snapshot, shape, mount)):
            continue
        use.sources.add((VOLUMES.name, claim.volume))
        if volume := snapshot.objects(VOLUMES).get(claim.volume):
            if volume.attachable:
                use.volumes.add(volume.attachable)
            continue
        use.sources.add(_ANY_CLASS)
        if storage_class := class_of(snapshot, claim):
            handle = f"claim {claim.key}" if claim.uid else f"claim {claim.key} of {holder}"
            use.volumes.add(Attachable(driver_of(storage_class.provisioner), handle))
    return use


class Attached(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._uses: dict[str, Use] = {}
        self._resting_on = Index[Source, str, tuple[str, Hold | Attachment]]()
        self._on_node = Bags[tuple[str, str], str]()
        """The handles in use, by node and driver."""
        self._rows_mounting = Bags[Attachable, int]()
        self._room: dict[str, Counts] = {}
        self._registered: dict[str, Mask] = {}
        for kind in (CSI_NODES, VOLUME_ATTACHMENTS):
            for key, each in snapshot.objects(kind).items():
                self.object_changed(kind, key, None, each)

    def room(self, driver: str) -> Counts | None:
        """None if no node has the driver."""
        return self._room.get(driver)

    def registered(self, driver: str) -> Mask:
        return self._registered.get(driver, np.zeros(self.snapshot.nodes.size, dtype=bool))

    def rows_mounting(self, volume: Attachable) -> list[int]:
        return list(self._rows_mounting.members(volume))

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        mounts = hold.pod.shape.mounts
        if mounts.claims or mounts.attachables:
            self._count(hold.id, hold, sign)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is CSI_NODES or kind is NODES:
            self._measure(key)
        for attachment, sign in ((old, -1), (new, +1)):
            if isinstance(attachment, Attachment):
                self._count(f"attachment {key}", attachment, sign)
        source = _ANY_CLASS if kind is STORAGE_CLASSES else (kind.name, key)
        for name, user in list(self._resting_on.values(source)):
            self._count(name, user, -1)
            self._count(name, user, +1)

    def _count(self, name: str, user: Hold | Attachment, sign: int) -> None:
        if sign > 0:
            use = self._uses[name] = self._use(user)
        else:
            use = self._uses.pop(name)
        for source in use.sources:
            self._resting_on.set(source, name, (name, user) if sign > 0 else None)
        for volume in use.volumes:
            self._on_node.add((user.node, volume.driver), volume.handle, sign)
            if isinstance(user, Hold):
                self._rows_mounting.add(volume, self.snapshot.nodes.row_of[user.node], sign)
        self._measure(user.node)

    def _use(self, user: Hold | Attachment) -> Use:
        if isinstance(user, Hold):
            return use_by(self.snapshot, user.pod.shape, user.id)
        return Use(set(self._attached_by(user)), {(VOLUMES.name, user.volume)})

    def _attached_by(self, attachment: Attachment) -> Iterator[Attachable]:
        volume = self.snapshot.objects(VOLUMES).get(attachment.volume)
        if volume and volume.attachable and not volume.in_tree:
            yield Attachable(attachment.driver, volume.attachable.handle)

    def _measure(self, node: str) -> None:
        nodes = self.snapshot.nodes
        if (row := nodes.row_of.get(node)) is None:
            return  # the Node is not known yet, and its arrival calls this again
        csi_node = self.snapshot.objects(CSI_NODES).get(node)
        limits = csi_node.limits if csi_node else {}
        for driver in limits.keys() - self._room.keys():
            self._room[driver] = np.full(nodes.size, UNLIMITED)
            self._registered[driver] = np.zeros(nodes.size, dtype=bool)
        for driver, room in self._room.items():
            limit = limits.get(driver)
            room[row] = UNLIMITED if limit is None else limit - len(self._on_node.members((node, driver)))
            self._registered[driver][row] = driver in limits


class NominatedVolumes(Nominees):
    """Nominations as if their amounts were volumes, by driver. One that is shared counts for each nominee."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._needs: dict[str, Hold] = {}
        super().__init__(snapshot)

    def nomination_changed(self, hold: Hold, row: int, sign: int) -> None:
        if sign > 0:
            drivers = Counter(volume.driver for volume in use_by(self.snapshot, hold.pod.shape).volumes)
            self._needs[hold.id] = hold._replace(amounts=drivers)
        super().nomination_changed(self._needs[hold.id] if sign > 0 else self._needs.pop(hold.id), row, sign)

    def left_for(self, pod: Pod, driver: str, room: Counts) -> Counts:
        left = {driver: room.copy()}
        self.deduct(left, pod)
        own = self._needs.get(nomination_id(pod.uid))
        if own and own.pod.shape.priority >= pod.shape.priority:
            left[driver][self.snapshot.nodes.row_of[own.node]] += own.amounts.get(driver, 0)
        return left[driver]
