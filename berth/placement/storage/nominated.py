"""The attachments that nominated pods will need, kept from pods of equal or lower priority."""

from collections import Counter

from berth.model.hold import Hold, nomination_id
from berth.model.pod import Pod
from berth.placement.arrays import Counts
from berth.placement.nominees import Nominees
from berth.placement.snapshot import Snapshot
from berth.placement.storage.attached import use_by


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
