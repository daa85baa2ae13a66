"""The nodes' own devices of one class as arrays for scores, with a row for each node."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from berth.model.base import Slim, qualified
from berth.model.capacity import Quantities
from berth.model.claim_refs import ClaimRef
from berth.model.claims import ClaimSpec, DeviceId
from berth.model.kinds import CLAIM_TEMPLATES, CLAIMS, DEVICE_CLASSES, Kind
from berth.model.pod import Pod
from berth.placement.arrays import Counts, Mask
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.pools import Published, Reach
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import paced

Parts = NDArray[np.float64]
"""For each node and device, a part of that device."""

_MOST_REQUESTS = 256


@dataclass(frozen=True)
class Request:
    """All of a request that its parts depend on."""

    count: int | None
    selectors: tuple[str, ...]
    capacity: Quantities


@dataclass(frozen=True)
class Ask:
    """A request for devices of the table's class."""

    request: Request
    count: int
    part: Parts
    """What it would take of each device, or infinity where the device does not suit it."""


class DeviceTable:
    def __init__(self, inventory: Inventory, name: str, selectors: tuple[str, ...]) -> None:
        self._inventory, self.name, self._selectors = inventory, name, selectors
        size = inventory.snapshot.nodes.size
        self.left: Parts = np.zeros((size, 0))
        """What is free of each: of a shared device, the least over its capacities."""
        self.present: Mask = np.zeros((size, 0), dtype=bool)
        self.stamps: Counts = np.zeros(size, dtype=np.int64)
        """A row's stamp changes whenever the row does."""
        self._reaches: list[Reach | None] = [None] * size
        self._devices: list[list[Published]] = [[] for _ in range(size)]
        self._layouts: Counts = np.zeros(size, dtype=np.int64)
        """These change only when a row gets other devices."""
        self._sorts: Counts = np.zeros((size, 0), dtype=np.int64)
        """For each device, which of the samples it is like, counted from 1."""
        self._samples: list[Published] = []
        self._sort_by: dict[tuple[object, ...], int] = {}
        self._asked: dict[tuple[object, ...], _Asked] = {}

    def ids(self, row: int) -> list[DeviceId]:
        return [each.id for each in self._devices[row]]

    def requests_of(self, pod: Pod) -> list[Request]:
        """The pod's requests for this class, allocated or not. Of `firstAvailable`, only the first counts."""
        specs = (_spec_of(self._inventory.snapshot, pod, ref) for ref in pod.shape.claims)
        return [each for spec in specs if spec for each in self.requests_in(spec)]

    def requests_in(self, spec: ClaimSpec) -> list[Request]:
        return [
            Request(first.count, first.selectors, first.capacity)
            for first, *_ in spec.requests
            if first.device_class == self.name and not first.admin
        ]

    def refresh(self) -> None:
        inventory = self._inventory
        for row in paced(np.flatnonzero(self.stamps != inventory.stamps).tolist()):
            reach = inventory.local.get(inventory.snapshot.nodes.names[row])
            if reach is not self._reaches[row]:
                self._lay_out(row, reach)
            if devices := self._devices[row]:
                self.left[row, : len(devices)] = [self._left_of(each) for each in devices]
            self.stamps[row] = inventory.stamps[row]

    def _lay_out(self, row: int, reach: Reach | None) -> None:
        devices = [each for each in reach.devices if each.is_selected(self._selectors)] if reach else []
        if (lacking := len(devices) - self.left.shape[1]) > 0:
            self.left = np.pad(self.left, ((0, 0), (0, lacking)))
            self.present = np.pad(self.present, ((0, 0), (0, lacking)))
            self._sorts = np.pad(self._sorts, ((0, 0), (0, lacking)))
            self._asked.clear()
        self.left[row] = self._sorts[row] = 0
        self._sorts[row, : len(devices)] = [*map(self._sort_of, devices)]
        self.present[row] = np.arange(self.left.shape[1]) < len(devices)
        self._reaches[row], self._devices[row] = reach, devices
        self._layouts[row] += 1

    def _left_of(self, device: Published) -> float:
        taken = self._inventory.taken
        if device.taints or device.device.unsupported:
            return 0
        if (use := taken.uses.get(device.id)) is None:
            left = taken.counters_left(device.pool) if device.draws else []
            return float(all(amount <= left[number] for number, amount in device.draws.items()))
        if use.owners or not device.device.shareable:
            return 0
        parts = (
            (limit - use.consumed.get(name, 0)) / limit for name, limit in device.limits.items() if limit
        )
        return max(min(parts, default=1), 0)

    def ask(self, request: Request) -> Ask:
        key = request.selectors, request.capacity
        known = self._asked.pop(key, None) or _Asked(np.full(self.left.shape, np.inf), 0 * self._layouts)
        self._asked[key] = known
        if len(self._asked) > _MOST_REQUESTS:
            del self._asked[next(iter(self._asked))]
        if len(rows := np.flatnonzero(known.layouts != self._layouts)):
            by_sort = np.array([np.inf, *(_part_of(each, request.capacity) for each in self._samples)])
            known.part[rows] = by_sort[self._sorts[rows]]
            for row in paced(rows.tolist() if request.selectors else ()):
                others = [not each.is_selected(request.selectors) for each in self._devices[row]]
                known.part[row, : len(others)][others] = np.inf
                known.layouts[row] = self._layouts[row]  # so that an interrupted call is not in vain
            known.layouts[rows] = self._layouts[rows]
        return Ask(request, self.count_of(request), known.part)

    def count_of(self, request: Request) -> int:
        return request.count or self.left.shape[1]

    def _sort_of(self, published: Published) -> int:
        """The same for devices of which any request takes the same part."""
        device = published.device
        capacities = *device.properties["capacity"].items(), *device.capacities.items()
        sort = self._sort_by.setdefault(
            (published.id[0], device.shareable, capacities), len(self._samples) + 1
        )
        if sort > len(self._samples):
            self._samples.append(published)
        return sort


@dataclass
class _Asked:
    part: Parts
    layouts: Counts


class DeviceTables(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._tables: dict[str, DeviceTable] = {}

    def of(self, name: str) -> DeviceTable | None:
        """The table of the class with this name or extended resource, as of now."""
        classes = self.snapshot.objects(DEVICE_CLASSES)
        name = name if name in classes else self.snapshot.nodes.device_classes.get(name, "")
        if not name:
            return None
        if name not in self._tables:
            self._tables[name] = DeviceTable(self.snapshot.view(Inventory), name, classes[name].selectors)
        self._tables[name].refresh()
        return self._tables[name]

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is DEVICE_CLASSES:
            self._tables.pop(key, None)


def _spec_of(snapshot: Snapshot, pod: Pod, ref: ClaimRef) -> ClaimSpec | None:
    claim = snapshot.objects(CLAIMS).get(ref.key(pod.namespace))
    found = claim or snapshot.objects(CLAIM_TEMPLATES).get(qualified(pod.namespace, ref.template))
    return found.spec if found else None


def _part_of(device: Published, capacity: Quantities) -> float:
    if (cost := device.cost(capacity)) is None:
        return np.inf
    if not device.device.shareable:
        return 1
    return max(
        (each / limit for each, limit in zip(cost, device.limits.values(), strict=True) if limit), default=0
    )
