"""For one scarce resource: by how much a pod would make the stranded part grow, on each node.

A size's figures are kept, and worked out again only for the nodes that have changed. The usual sizes are
learnt again once the pods have changed by an eighth, so two processes may briefly differ in them.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from berth.model.base import Slim
from berth.model.claims import DeviceId
from berth.model.hold import Hold
from berth.model.kinds import CLAIMS, DEVICE_CLASSES, NODES, SLICES, WAITERS, Kind
from berth.model.pod import Pod
from berth.placement.arrays import Counts, Mask, Scores
from berth.placement.devices.table import Ask, DeviceTable, DeviceTables
from berth.placement.snapshot import Snapshot, View
from berth.placement.stranding.census import Census
from berth.placement.stranding.room import Room, outcomes
from berth.placement.stranding.usual import Usual

_MOST_SIZES = 256
_TIGHTEST_FIRST = 1e-5
"""Among equals the fullest node wins, and then its fullest device. That spares sizes not yet seen."""
_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"


class Scarcities(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._stamps: Counts = np.ones(snapshot.nodes.size, dtype=np.int64)
        self._by_resource: dict[str, Scarcity] = {}

    def of(self, resource: str) -> "Scarcity":
        """Fetch it for each use."""
        if resource not in self._by_resource:
            self._by_resource[resource] = Scarcity(self.snapshot, resource, self._stamps)
        scarcity = self._by_resource[resource]
        scarcity.catch_up()
        return scarcity

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        self._stamps[row] += 1
        for each in self._by_resource.values():
            each.census.note(hold.id, hold.pod if sign > 0 else None)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is DEVICE_CLASSES:
            self._by_resource.clear()
        for each in self._by_resource.values():
            if kind is NODES or kind is SLICES:
                each.forget()
            elif kind is WAITERS or kind is CLAIMS:
                each.census.note((kind.name, key), new)


class Scarcity:
    def __init__(self, snapshot: Snapshot, resource: str, stamps: Counts) -> None:
        self._snapshot, self._resource, self._stamps = snapshot, resource, stamps
        self._table: DeviceTable | None = None
        self._usual: Usual | None = None
        self._growth: dict[Hashable, tuple[Scores, Counts]] = {}
        """By size: each node's figure, and the node's stamp when that was worked out."""
        self._expected = set[str]()
        self.census = Census(snapshot, resource)

    def forget(self) -> None:
        self._usual = None

    def catch_up(self) -> None:
        self._table = _table_of(self._snapshot, self._resource)
        self.census.update(self._table)
        # Sooner in a cluster that is nearly full, where each pod changes which sizes lack room.
        total = self.census.total
        if self._usual and self.census.drift > max(min(total, self._usual.free) / 8, total / 256):
            self.forget()

    def expect(self, pods: Sequence[Pod]) -> None:
        """Counts these pods in place of the last batch. Those that get room are then counted as holds."""
        for uid in self._expected:
            if uid not in self._snapshot.holds:
                self.census.note(uid, None)
        self._expected = {pod.uid for pod in pods}
        for pod in pods:
            self.census.note(pod.uid, pod)

    def growth(self, pod: Pod, among: Mask) -> Scores:
        """Up to a constant, and only for the nodes `among`. The caller does not alter or keep the array."""
        usual, table, requests = self._learnt(), self._table, pod.shape.requests
        asks = table.asked(pod) if table else []
        key = *map(requests.get, ("cpu", "memory", self._resource)), *((a.count, a.request) for a in asks)
        size = self._snapshot.nodes.size
        known = self._growth.pop(key, None) or (np.zeros(size), np.zeros(size, dtype=np.int64))
        growth, read_at = self._growth[key] = known
        if len(self._growth) > _MOST_SIZES:
            del self._growth[next(iter(self._growth))]
        stamps = self._stamps + table.stamps if table else self._stamps
        if len(rows := np.flatnonzero((read_at != stamps) & among & usual.offered)):
            places, _, each_way = self._ways(pod, asks, rows)
            growth[rows] = np.inf
            np.minimum.at(growth, rows[places], each_way)
            read_at[rows] = stamps[rows]
        return growth

    def best_devices(self, pod: Pod, row: int) -> list[DeviceId]:
        if not self._table or not (asks := self._table.asked(pod)):
            return []
        _, is_taken, each_way = self._ways(pod, asks, np.array([row]))
        ids = self._table.ids(row)
        return [ids[column] for column in np.flatnonzero(is_taken[each_way.argmin(), 1:])]

    def stranded(self) -> dict[str, tuple[float, float]]:
        """For each node that has the resource: how much is free, and how much of that is stranded."""
        self.forget()  # so that every process gives the same figures
        nodes, usual = self._snapshot.nodes, self._learnt()
        room = Room.of(nodes, self._resource, self._table, np.flatnonzero(usual.offered))
        figures = zip(room.left.sum(axis=1).tolist(), usual.stranded(room).tolist(), strict=True)
        return dict(zip((nodes.names[row] for row in room.rows), figures, strict=True))

    def _learnt(self) -> Usual:
        if self._usual is None:
            self._usual = Usual(self._snapshot.nodes, self._resource, self._table, self.census.usual())
            self._growth.clear()
        return self._usual

    def _ways(self, pod: Pod, asks: Sequence[Ask], rows: Counts) -> tuple[Counts, Mask, Scores]:
        """For each way to serve the pod: its place in `rows`, the devices that it takes, and the growth."""
        requests = pod.shape.requests
        now = Room.of(self._snapshot.nodes, self._resource, self._table, rows)
        places, left = outcomes(now, requests.get(self._resource, 0), asks)
        before = now.at(places)
        cpu, memory = before.cpu - requests.get("cpu", 0), before.memory - requests.get("memory", 0)
        after = Room(before.rows, cpu, memory, left)
        worth = self._learnt().worth(Room(*map(np.concatenate, zip(now, after, strict=True))))
        growth = worth[places] - worth[len(rows) :]
        is_taken = left < before.left
        if asks or self._resource in requests:
            growth += _TIGHTEST_FIRST * (before.left * (1 + is_taken / 10)).sum(axis=1)
        return places, is_taken, growth


def vendors_class(resource: str) -> str:
    """Vendors name a DeviceClass after their resource, as in `gpu.nvidia.com` for `nvidia.com/gpu`."""
    domain, _, name = resource.partition("/")
    return f"{name}.{domain}"


def _table_of(snapshot: Snapshot, resource: str) -> DeviceTable | None:
    if not snapshot.objects(DEVICE_CLASSES):
        return None
    tables = snapshot.view(DeviceTables)
    return tables.of(resource.removeprefix(_CLASS_PREFIX)) or tables.of(vendors_class(resource))
