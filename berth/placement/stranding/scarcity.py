"""For one scarce resource: by how much a pod would make the stranded part grow, on each node.

A size's figures are kept, and worked out again only for the nodes that have changed. The usual sizes are
learnt again once the pods have changed by an eighth, so two processes may briefly differ in them.
"""

from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np

from berth.model.base import Slim
from berth.model.claims import DeviceId
from berth.model.devices import CLASS_PREFIX
from berth.model.hold import Hold
from berth.model.kinds import CLAIMS, DEVICE_CLASSES, NODES, SLICES, WAITERS, Kind
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.placement.arrays import Counts, Mask, Scores
from berth.placement.devices.table import Ask, DeviceTable, DeviceTables
from berth.placement.snapshot import Snapshot, View
from berth.placement.stranding.census import Census
from berth.placement.stranding.room import Room, outcomes
from berth.placement.stranding.usual import Usual
from berth.placement.time_limit import uncharged

_MOST_SIZES = 256
_TIGHTEST_FIRST = 1e-5
"""Among equals the fullest node wins, and then its fullest device. That spares sizes not yet seen."""


class Scarcities(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._stamps: Counts = np.ones(snapshot.nodes.size, dtype=np.int64)
        self._by_resource: dict[str, Scarcity] = {}

    def of(self, resource: str) -> "Scarcity":
        """Fetch it for each use."""
        if resource not in self._by_resource:
            with uncharged():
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


class _Figures:
    """For one size of pod, on each node: the growth, the devices that give it, and the node's stamp then."""

    def __init__(self, nodes: int, devices: int) -> None:
        self.growth: Scores = np.zeros(nodes)
        self.is_taken: Mask = np.zeros((nodes, devices), dtype=bool)
        self.read_at: Counts = np.zeros(nodes, dtype=np.int64)


class Scarcity:
    def __init__(self, snapshot: Snapshot, name: str, stamps: Counts) -> None:
        names = _extended_resources(snapshot, name)
        self._snapshot, self._name, self._stamps = snapshot, name, stamps
        self._resource = names[0]
        """What a device plugin would call it."""
        self._table: DeviceTable | None = None
        self._usual: Usual | None = None
        self._figures: dict[Hashable, _Figures] = {}
        """Of the sizes most lately asked about."""
        self._expected = set[str]()
        self.census = Census(snapshot, names)
        self.catch_up()

    def forget(self) -> None:
        self._usual = None

    def catch_up(self) -> None:
        self._table = _table_of(self._snapshot, self._name)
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
        return self._judged(pod, among).growth

    def best_devices(self, pod: Pod, row: int) -> list[DeviceId]:
        if not self._table:
            return []
        is_taken = self._judged(pod, self._snapshot.nodes.only(row)).is_taken[row]
        return list(compress(self._table.ids(row), is_taken))

    def stranded(self) -> dict[str, tuple[float, float]]:
        """For each node that has the resource: how much is free, and how much of that is stranded."""
        self.forget()  # so that every process gives the same figures
        nodes, usual = self._snapshot.nodes, self._learnt()
        room = Room.of(nodes, self._resource, self._table, np.flatnonzero(usual.offered))
        figures = zip(room.left.sum(axis=1).tolist(), usual.stranded(room).tolist(), strict=True)
        return dict(zip((nodes.names[row] for row in room.rows), figures, strict=True))

    def _learnt(self) -> Usual:
        if self._usual is None:
            with uncharged():
                self._usual = Usual(self._snapshot.nodes, self._resource, self._table, self.census.usual())
            self._figures.clear()
        return self._usual

    def _judged(self, pod: Pod, among: Mask) -> _Figures:
        usual, table, requests = self._learnt(), self._table, pod.shape.requests
        asks = [*map(table.ask, table.requests_of(pod))] if table else []
        amounts = requests.get("cpu"), requests.get("memory"), self.census.units_in(requests)
        key = *amounts, *(ask.request for ask in asks)
        known = self._figures.pop(key, None) or _Figures(len(among), table.left.shape[1] if table else 0)
        self._figures[key] = known
        if len(self._figures) > _MOST_SIZES:
            del self._figures[next(iter(self._figures))]
        stamps = self._stamps + table.stamps if table else self._stamps
        if len(rows := np.flatnonzero((known.read_at != stamps) & among & usual.offered)):
            room = Room.of(self._snapshot.nodes, self._resource, table, rows)
            # A request may tell nodes apart that the usual sizes do not.
            states, same = usual.distinct(room, *(ask.part[rows] for ask in asks))
            growth, is_taken = self._best_ways(requests, asks, states)
            known.growth[rows], known.is_taken[rows] = growth[same], is_taken[same]
            known.read_at[rows] = stamps[rows]
        return known

    def _best_ways(self, requests: Amounts, asks: Sequence[Ask], now: Room) -> tuple[Scores, Mask]:
        """For each node: the least growth over the ways to serve the pod there, and that way's devices."""
        units = self.census.units_in(requests)
        places, left = outcomes(now, units, asks)
        before = now.at(places)
        cpu, memory = before.cpu - requests.get("cpu", 0), before.memory - requests.get("memory", 0)
        worth = self._learnt().worth(now.joined(Room(before.rows, cpu, memory, left)))
        growth = worth[places] - worth[len(now.rows) :]
        is_taken = left < before.left
        if asks or units:
            growth += _TIGHTEST_FIRST * (before.left * (1 + is_taken / 10)).sum(axis=1)
        if len(places) == len(now.rows):
            return growth, is_taken[:, 1:]
        order = np.lexsort((growth, places))
        best = order[np.searchsorted(places[order], np.arange(len(now.rows)))]
        return growth[best], is_taken[best, 1:]


def vendors_class(resource: str) -> str:
    """Vendors name a DeviceClass after their resource, as in `gpu.nvidia.com` for `nvidia.com/gpu`."""
    domain, _, name = resource.partition("/")
    return f"{name}.{domain}"


def _table_of(snapshot: Snapshot, resource: str) -> DeviceTable | None:
    if not snapshot.objects(DEVICE_CLASSES):
        return None
    tables = snapshot.view(DeviceTables)
    return tables.of(resource) or tables.of(vendors_class(resource))


def _extended_resources(snapshot: Snapshot, name: str) -> list[str]:
    """All by which a pod can ask for the resource or class of this name. A device plugin's comes first."""
    table = _table_of(snapshot, name)
    served = [each for each, by in snapshot.nodes.device_classes.items() if table and by == table.name]
    own = [name] if "/" in name or not table else []
    return sorted(dict.fromkeys(own + served), key=lambda each: each.startswith(CLASS_PREFIX))
