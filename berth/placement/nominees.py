"""What nominations keep from a pod, at a cost that does not grow with their number."""

from collections import Counter

from berth.model.hold import Hold, nomination_id
from berth.model.pod import Pod
from berth.placement.arrays import Counts
from berth.placement.nodes import Totals
from berth.placement.snapshot import Snapshot, View


class Nominees(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.by_shape: dict[str, dict[str, Hold]] = {}
        self._kept: dict[int, Totals] = {}
        """By the nominees' priority."""
        self._number = Counter[int]()
        for row, holds in snapshot.nominations_at.items():
            for hold in holds.values():
                self.nomination_changed(hold, row, +1)

    def nomination_changed(self, hold: Hold, row: int, sign: int) -> None:
        shape = hold.pod.shape
        self._kept.setdefault(shape.priority, Totals(self.snapshot.nodes.size)).add(row, hold.amounts, sign)
        self._number[shape.priority] += sign
        if not self._number[shape.priority]:
            del self._number[shape.priority], self._kept[shape.priority]
        alike = self.by_shape.setdefault(shape.key, {})
        if sign > 0:
            alike[hold.id] = hold
        else:
            del alike[hold.id]
        if not alike:
            del self.by_shape[shape.key]

    def deduct(self, room: dict[str, Counts], pod: Pod) -> None:
        """Takes from `room` what is kept for others of the pod's priority or higher."""
        for priority, kept in self._kept.items():
            if priority >= pod.shape.priority:
                for resource in room.keys() & kept.keys():
                    room[resource] -= kept[resource]
        own = self.snapshot.nominations.get(nomination_id(pod.uid))
        if own and own.pod.shape.priority >= pod.shape.priority:
            for resource in room.keys() & own.amounts.keys():
                room[resource][self.snapshot.nodes.row_of[own.node]] += own.amounts[resource]
