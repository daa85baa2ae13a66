"""Devices as preemption and kept room see them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from berth.model.base import Slim
from berth.model.claims import (
    DEVICES,
    AllocationInFlight,
    Grant,
    ResourceClaim,
    Take,
    as_takes,
    device_takes,
    preferring,
)
from berth.model.hold import Hold, HoldState
from berth.model.kinds import ALLOCATIONS_IN_FLIGHT, CLAIMS, Kind
from berth.model.pod import Pod
from berth.model.shape import Shape, per_shape
from berth.placement.arrays import Counts, Mask
from berth.placement.devices.extended import extended_spec, served_resources
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.needs import needs_of
from berth.placement.devices.pools import Published
from berth.placement.devices.table import DeviceTable, DeviceTables, Parts, Request
from berth.placement.devices.usage import Usage
from berth.placement.snapshot import Snapshot, View
from berth.placement.stock import Leftover, Stock, Supply
from berth.placement.time_limit import paced

_CLEARED = {"allocated": False, "grants": (), "users": (), "node_selector": None}
_ROUNDING = 1e-9


class DeviceUsers(View):
    """The pods that may have devices."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.objects: dict[str, dict[str, Slim]] = {}
        """By a pod's UID, then by key: the claims that are reserved for it, and its allocations in flight."""
        self.slots_without_devices: dict[str, Hold] = {}
        """Room for the replacements of pods that were bound before the ledger was rebuilt."""
        self._rows: dict[int, Counter[int]] = {}
        """By priority."""
        for kind in (CLAIMS, ALLOCATIONS_IN_FLIGHT):
            for key, new in snapshot.objects(kind).items():
                self.object_changed(kind, key, None, new)

    def nodes_below(self, priority: int) -> Mask:
        """The nodes that have such a pod of lower priority."""
        found = np.zeros(self.snapshot.nodes.size, dtype=bool)
        for rows in (rows for each, rows in self._rows.items() if each < priority):
            found[list(rows)] = True
        return found

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        if not _may_have_devices(hold.pod.shape) or (hold.state is HoldState.SLOT and not hold.kept):
            return
        rows = self._rows.setdefault(hold.pod.shape.priority, Counter())
        rows[row] += sign
        if not rows[row]:
            del rows[row]
        if not rows:
            del self._rows[hold.pod.shape.priority]
        if sign > 0 and hold.kept and DEVICES not in hold.takes:
            self.slots_without_devices[hold.id] = hold
        else:
            self.slots_without_devices.pop(hold.id, None)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        for uid in _users_of(old):
            del self.objects[uid][key]
            if not self.objects[uid]:
                del self.objects[uid]
        for uid in _users_of(new):
            assert new is not None
            self.objects.setdefault(uid, {})[key] = new


class _PartsFree(View):
    """Like `DeviceTable.left`, but a partition has the part of its counters that is left."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._known = WeakKeyDictionary[DeviceTable, tuple[Parts, Counts]]()

    def of(self, table: DeviceTable) -> Parts:
        if table not in self._known or self._known[table][0].shape != table.left.shape:
            self._known[table] = np.zeros_like(table.left), np.zeros_like(table.stamps)
        (parts, stamps), inventory = self._known[table], self.snapshot.view(Inventory)
        for row in paced(np.flatnonzero(stamps != table.stamps).tolist()):
            found = [_part_free(inventory.taken, inventory.find(each)) for each in table.ids(row)]
            parts[row], stamps[row] = found + [0] * (parts.shape[1] - len(found)), table.stamps[row]
        return parts


class DeviceStock(Stock):
    key = DEVICES

    def leftovers(self, snapshot: Snapshot, uid: str) -> Iterator[Leftover]:
        for key, each in snapshot.view(DeviceUsers).objects.get(uid, {}).items():
            if isinstance(each, ResourceClaim):
                yield Leftover(CLAIMS, key, _users_of(each), each, each.model_copy(update=_CLEARED))
            else:
                yield Leftover(ALLOCATIONS_IN_FLIGHT, key, _users_of(each), each, None)

    def departed(self, snapshot: Snapshot) -> set[str]:
        return set(snapshot.view(DeviceUsers).objects).difference(snapshot.holds)

    def kept(self, snapshot: Snapshot, hold: Hold) -> list[Any]:
        """With no claim's UID, or a pod that shares the claim would take the devices as allocated."""
        claims, takes = snapshot.objects(CLAIMS), []
        for take in device_takes(hold.takes):
            if not (take.claim in claims and claims[take.claim].allocated):
                owner = take.uid or f"{hold.id}/{take.name}"
                takes.append(Take(take.name, "", "", tuple(_named_for(owner, each) for each in take.grants)))
        return list(as_takes(takes)[DEVICES])

    def supply(self, snapshot: Snapshot, pod: Pod) -> Supply:
        """It counts each node's own devices, request by request, and takes no note of constraints."""
        specs = [need.spec for need in needs_of(snapshot, pod) if need.grants is None]
        specs.append(extended_spec(snapshot, pod.shape, served_resources(snapshot, pod.shape)))
        free = most = np.full(snapshot.nodes.size, np.inf)
        for asked, *others in (request for spec in specs for request in spec.requests):
            table = snapshot.view(DeviceTables).of(asked.device_class)
            if table is None or others or asked.admin or not asked.count:
                continue
            part = np.maximum(
                table.ask(Request(asked.count, asked.selectors, asked.capacity)).part, _ROUNDING
            )
            unknown = np.where(np.isfinite(part).any(axis=1), 0, np.inf)
            begun, whole = np.modf(snapshot.view(_PartsFree).of(table) / part + _ROUNDING)
            free = np.minimum(
                free, unknown + (whole.sum(axis=1) + begun.max(axis=1, initial=0)) / asked.count
            )
            most = np.minimum(most, unknown + np.floor(1 / part + _ROUNDING).sum(axis=1) // asked.count)
        return Supply(tuple(specs), free, most)

    def least_used(self, snapshot: Snapshot, row: int) -> Mapping[str, Any]:
        inventory = snapshot.view(Inventory)
        reach = inventory.local.get(snapshot.nodes.names[row])
        devices = sorted(reach.devices if reach else (), key=lambda each: -_part_free(inventory.taken, each))
        return preferring(each.id for each in devices)


@per_shape
def _may_have_devices(shape: Shape) -> bool:
    """Any extended resource counts, since a class may come to serve it."""
    return bool(shape.claims) or any("/" in resource for resource in shape.requests)


def _users_of(each: Slim | None) -> frozenset[str]:
    if isinstance(each, ResourceClaim):
        return frozenset(each.users if each.grants else ())
    return frozenset([each.hold] if isinstance(each, AllocationInFlight) else ())


def _named_for(owner: str, grant: Grant) -> Grant:
    """A share's id is random. This one is not, so that room that is planned again compares equal."""
    return grant._replace(share=f"{owner}/{grant.request}") if grant.share else grant


def _part_free(taken: Usage, device: Published | None) -> float:
    if device is None or device.taints:
        return 0
    if (use := taken.uses.get(device.id)) is None:
        left = taken.counters_left(device.pool) if device.draws else []
        draws = [min(max(left[number], 0) / amount, 1) for number, amount in device.draws.items() if amount]
        return fmean(draws or [1])
    used = (use.consumed.get(name, 0) / limit for name, limit in device.limits.items() if limit)
    return 0 if use.owners else max(1 - max(used, default=0), 0)
