"""What nominations keep from a pod, at a cost that does not grow with their number."""

from collections import Counter

from berth.model.hold import Hold, nomination_id
from berth.model.pod import Pod
from berth.model.victims import victims_of
from berth.placement.arrays import Counts
from berth.placement.entanglement import HoldsByShape
from berth.placement.snapshot import Snapshot, View
from berth.placement.totals import Totals


class Nominees(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.doomed = Counter[str]()
        """The pods that preemptors have chosen as victims."""
        self._newcomers = HoldsByShape()
        self._kept: dict[int, Totals] = {}
        """By the nominees' priority."""
        self._number = Counter[int]()
        for row, holds in snapshot.nominations_at.items():
            for hold in holds.values():
                self.nomination_changed(hold, row, +1)

    def nomination_changed(self, hold: Hold, row: int, sign: int) -> None:
        priority = hold.pod.shape.priority
        self._kept.setdefault(priority, Totals(self.snapshot.nodes.size)).add(row, hold.amounts, sign)
        self._number[priority] += sign
        if not self._number[priority]:
            del self._number[priority], self._kept[priority]
        if not hold.pod.node:  # a pod that only grows is counted by the other rules already
            self._newcomers.add(hold, sign)
        for victim in victims_of(hold):
            self.doomed[victim] += sign
            if not self.doomed[victim]:
                del self.doomed[victim]

    def deduct(self, room: dict[str, Counts], pod: Pod) -> None:
        """Takes from `room` what is kept for others of the pod's priority or higher."""
        for priority, kept in self._kept.items():
            if priority >= pod.shape.priority:
                for resource in filter(kept.__contains__, room):
                    room[resource] -= kept[resource]
        own = self.snapshot.nominations.get(nomination_id(pod.uid))
        if own and own.pod.shape.priority >= pod.shape.priority:
            for resource in room.keys() & own.amounts.keys():
                room[resource][self.snapshot.nodes.row_of[own.node]] += own.amounts[resource]

    def rivals(self, pod: Pod) -> list[Hold]:
        """The nominations that count against the pod in rules other than resources."""
        return [
            hold
            for hold in self._newcomers.entangled_with(self.snapshot, pod.shape)
            if hold.pod.shape.priority >= pod.shape.priority and hold.id != nomination_id(pod.uid)
        ]
