"""The room that a pod may use: what is free, less what nominations keep from it.

The cost does not grow with the number of nominations.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from berth.model.hold import Hold, is_growth, nomination_id
from berth.model.pod import Pod
from berth.model.victims import victims_of
from berth.placement.arrays import Counts, Totals
from berth.placement.rule import Rule
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import paced


class HoldsByShape:
    """Holds grouped by shape, so that the rules are asked about each shape once."""

    def __init__(self) -> None:
        self._all: dict[str, dict[str, Hold]] = {}
        self._repelling: dict[str, dict[str, Hold]] = {}

    def __bool__(self) -> bool:
        return bool(self._all)

    def add(self, hold: Hold, sign: int) -> None:
        shape = hold.pod.shape
        alike = self._all.setdefault(shape.key, {})
        if sign > 0:
            alike[hold.id] = hold
            if shape.repels:
                self._repelling[shape.key] = alike
        else:
            del alike[hold.id]
            if not alike:
                del self._all[shape.key]
                self._repelling.pop(shape.key, None)

    def affecting(self, snapshot: Snapshot, pod: Pod, rules: Sequence[Rule]) -> Iterator[Hold]:
        """Those that may change the pod's verdict other than by their amounts."""
        if not self._all:
            return
        coupling = [rule for rule in rules if rule.couples(snapshot, pod)]
        for alike in paced((self._all if coupling else self._repelling).values()):
            other = next(iter(alike.values())).pod.shape
            if any(rule.affected_by(snapshot, pod, other) for rule in (rules if other.repels else coupling)):
                yield from alike.values()


class Nominees(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.victims = Counter[str]()
        """The pods that preemptors have chosen as victims."""
        self._unbound = HoldsByShape()
        self._kept: dict[int, Totals] = {}
        """By the nominees' priority."""
        self._number = Counter[int]()
        self._growth: dict[str, Hold] = {}
        self._taking: dict[str, dict[str, Hold]] = {}
        """By each key of their takes."""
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
            self._unbound.add(hold, sign)
        if is_growth(hold) and sign > 0:
            self._growth[hold.id] = hold
        else:
            self._growth.pop(hold.id, None)
        for key in hold.takes:
            if sign > 0:
                self._taking.setdefault(key, {})[hold.id] = hold
            else:
                del self._taking[key][hold.id]
        for victim in victims_of(hold):
            self.victims[victim] += sign
            if not self.victims[victim]:
                del self.victims[victim]

    def deduct(self, room: dict[str, Counts], pod: Pod) -> None:
        """Takes from `room` what is kept for others of the pod's priority or higher."""
        for priority, kept in self._kept.items():
            if priority >= pod.shape.priority:
                for resource in filter(kept.__contains__, room):
                    room[resource] -= kept[resource]
        own = self.snapshot.nominations.get(nomination_id(pod.uid))
        usable = [own] if own and own.pod.shape.priority >= pod.shape.priority else []
        for hold in usable + self.growth_behind(pod):
            for resource in room.keys() & hold.amounts.keys():
                room[resource][self.snapshot.nodes.row_of[hold.node]] += hold.amounts[resource]

    def growth_behind(self, pod: Pod) -> list[Hold]:
        """What VMs of its priority asked for after it was created. It is ahead of those in line."""
        return [
            hold
            for hold in self._growth.values()
            if 0 < pod.created < int(hold.since) and hold.pod.shape.priority == pod.shape.priority
        ]

    def rivals(self, pod: Pod, rules: Sequence[Rule]) -> list[Hold]:
        """The nominations that count against the pod in rules other than resources."""
        affecting = _against(pod, self._unbound.affecting(self.snapshot, pod, rules))
        return list({hold.id: hold for hold in (*affecting, *self.keeping_stock(pod, rules))}.values())

    def keeping_stock(self, pod: Pod, rules: Sequence[Rule]) -> list[Hold]:
        """The nominations that keep from the pod some of what these rules hand out."""
        return [
            hold
            for rule in rules
            if rule.stock and self._taking.get(rule.stock.key) and rule.couples(self.snapshot, pod)
            for hold in _against(pod, self._taking[rule.stock.key].values())
        ]


def _against(pod: Pod, nominations: Iterable[Hold]) -> Iterator[Hold]:
    priority, own = pod.shape.priority, nomination_id(pod.uid)
    return (hold for hold in nominations if hold.pod.shape.priority >= priority and hold.id != own)


def room_for(snapshot: Snapshot, pod: Pod) -> dict[str, Counts]:
    """What each node has for this pod, of each resource that it requests."""
    nodes = snapshot.nodes
    room = {resource: nodes.free(resource) for resource, wanted in pod.shape.requests.items() if wanted}
    if snapshot.nominations:
        snapshot.view(Nominees).deduct(room, pod)
    return room


def copies_fitting(snapshot: Snapshot, pod: Pod) -> Counts:
    """How many such pods each node has the resources for."""
    requests = pod.shape.requests
    copies = [room // requests[resource] for resource, room in room_for(snapshot, pod).items()]
    fewest: Counts = np.minimum.reduce(copies)
    return np.maximum(fewest, 0)
