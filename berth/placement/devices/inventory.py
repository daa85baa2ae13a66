"""The devices that each node can reach, and which are taken.

A device is taken while a claim's allocation, a hold or an allocation in flight lists it without admin access.
Each change stamps the rows that it bears on, so that what was worked out for the others stands.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from berth.model.base import Slim
from berth.model.claims import AllocationInFlight, DeviceId, Grant, ResourceClaim, device_takes
from berth.model.devices import ResourceSlice
from berth.model.hold import Hold
from berth.model.kinds import ALLOCATIONS_IN_FLIGHT, CLAIMS, NODES, SLICES, Kind
from berth.placement.arrays import Counts
from berth.placement.snapshot import Snapshot, View

PoolId = tuple[str, str]
Choices = dict[str, dict[str, tuple[Grant, ...]]]
"""Devices chosen for claims: by the claim's UID, then by what chose them."""


class LiveSlice(NamedTuple):
    """A slice of its pool's highest generation."""

    slice: ResourceSlice
    complete: bool
    valid: bool
    """No device name comes twice in the pool."""


class Inventory(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.local: dict[str, dict[str, LiveSlice]] = {}
        """By node, then by the slice's name."""
        self.shared: dict[str, LiveSlice] = {}
        self.taken = Counter[DeviceId]()
        self.allocated = Counter[DeviceId]()
        """The part of `taken` that claims show."""
        self.holders: Choices = {}
        self.in_flight: Choices = {}
        self.stamps: Counts = np.ones(snapshot.nodes.size, dtype=np.int64)
        self.shared_stamp = 1
        self._pools: defaultdict[PoolId, dict[str, ResourceSlice]] = defaultdict(dict)
        for key, each in snapshot.objects(SLICES).items():
            self._pools[each.driver, each.pool][key] = each
        for pool in self._pools:
            self._publish(pool)
        for kind in (CLAIMS, ALLOCATIONS_IN_FLIGHT):
            for key, new in snapshot.objects(kind).items():
                self.object_changed(kind, key, None, new)

    def slice_of(self, device: DeviceId) -> ResourceSlice | None:
        """The live slice that publishes a device."""
        for key, each in self._pools.get(device[:2], {}).items():
            live = key in (self.local.get(each.node, ()) if each.node else self.shared)
            if live and any(listed.name == device[2] for listed in each.devices):
                return each
        return None

    def may_return(self, device: DeviceId) -> bool:
        """Whether its driver is updating the pool slice by slice, and has yet to reach the device's."""
        slices = self._pools.get(device[:2], {}).values()
        generation = max((each.generation for each in slices), default=0)
        live = [each for each in slices if each.generation == generation]
        return any(each.slice_count > len(live) for each in live) and any(
            listed.name == device[2]
            for each in slices
            if each.generation < generation
            for listed in each.devices
        )

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        for take in device_takes(hold.takes) if hold.takes else ():
            self._choose(self.holders, take.uid, hold.id, take.grants, sign)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is NODES:
            self._stamp(key)
        elif kind in (CLAIMS, ALLOCATIONS_IN_FLIGHT):
            for each, sign in ((old, -1), (new, +1)):
                if isinstance(each, ResourceClaim):
                    self._count(each.grants, sign, self.taken, self.allocated)
                elif isinstance(each, AllocationInFlight):
                    self._choose(self.in_flight, each.uid, key, each.grants, sign)
        elif kind is SLICES:
            if isinstance(old, ResourceSlice):
                self._replace((old.driver, old.pool), key, None)
            if isinstance(new, ResourceSlice):
                self._replace((new.driver, new.pool), key, new)

    def _choose(self, choices: Choices, uid: str, chooser: str, grants: tuple[Grant, ...], sign: int) -> None:
        self._count(grants, sign, self.taken)
        if uid and sign > 0:
            choices.setdefault(uid, {})[chooser] = grants
        elif uid:
            del choices[uid][chooser]
            if not choices[uid]:
                del choices[uid]

    def _count(self, grants: Iterable[Grant], sign: int, *counters: Counter[DeviceId]) -> None:
        devices = [grant.id for grant in grants if not grant.admin]
        for counter in counters:
            for device in devices:
                counter[device] += sign
                if not counter[device]:
                    del counter[device]
        for pool in {device[:2] for device in devices}:
            for each in self._pools.get(pool, {}).values():
                self._stamp(each.node)

    def _replace(self, pool: PoolId, key: str, new: ResourceSlice | None) -> None:
        slices = self._pools[pool]
        for name, each in slices.items():
            (self.local.get(each.node, {}) if each.node else self.shared).pop(name, None)
            if self.local.get(each.node) == {}:
                del self.local[each.node]
            self._stamp(each.node)
        slices.pop(key, None)
        if new:
            slices[key] = new
        if slices:
            self._publish(pool)
        else:
            del self._pools[pool]

    def _publish(self, pool: PoolId) -> None:
        slices = self._pools[pool]
        generation = max(each.generation for each in slices.values())
        live = {key: each for key, each in slices.items() if each.generation == generation}
        names = [device.name for each in live.values() for device in each.devices]
        complete = all(each.slice_count == len(live) for each in live.values())
        valid = len(names) == len(set(names))
        for key, each in live.items():
            listing = self.local.setdefault(each.node, {}) if each.node else self.shared
            listing[key] = LiveSlice(each, complete, valid)
            self._stamp(each.node)

    def _stamp(self, node: str) -> None:
        if not node:
            self.shared_stamp += 1
        elif (row := self.snapshot.nodes.row_of.get(node)) is not None:
            self.stamps[row] += 1
