"""The cluster's usual pod sizes as arrays, and how much of a node's free room they can use."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import default_rng

from berth.placement.arrays import Counts, Mask, Scores
from berth.placement.devices.table import DeviceTable, Request
from berth.placement.matching import barred, wanted_by
from berth.placement.nodes import NodeTable
from berth.placement.stranding.census import Size
from berth.placement.stranding.room import ROUNDING, Room
from berth.placement.time_limit import OverTime, time_limit

_SMALLEST_PART = 1e-6
_SPARE = 8
"""Added to the room that is left for a size, so that no weight is without bound."""
_DAMPING = 0.25
"""A size of many devices loses them all at once, which would outweigh the rest. Found on Alibaba's trace."""
_FEW = 8
_SECONDS_FOR_SELECTORS = 0.1


class Usual:
    """It holds good while no node, slice or device class changes. Its columns are sizes."""

    def __init__(
        self, nodes: NodeTable, resource: str, table: DeviceTable | None, sizes: Mapping[Size, int]
    ) -> None:
        units = nodes.allocatable[resource]
        self._totals = units + table.present.sum(axis=1) if table else units
        self.offered: Mask = nodes.present & (self._totals > 0)
        sizes = sizes or {self._guess(nodes): 1}
        self._pods = np.array(list(sizes.values()), dtype=float)
        self._cpu, self._memory, self._devices = np.array([size[:3] for size in sizes], dtype=float).T
        with time_limit(_SECONDS_FOR_SELECTORS):
            parts = {key: _parts(nodes, table, size) for key, size in {s[3:]: s for s in sizes}.items()}
        self._parts = np.array([parts[size[3:]] for size in sizes]).T
        """The part of a device that each size takes on each node: infinite where it may not run."""
        mixed = zip(default_rng(0).random(len(parts)), parts.values(), strict=True)
        self._sorts: Scores = np.sum([factor / part for factor, part in mixed], axis=0)
        """A number that is the same for nodes with the same parts."""

        room = Room.of(nodes, resource, table, np.flatnonzero(self.offered))
        self.free = float(room.left.sum())
        # A size counts by its pods, and the more as room for it runs out: whole nodes, or one GPU model.
        states, same = self.distinct(room)
        room_left = np.einsum("ns,n->s", self._worth_by_size(states), np.bincount(same))
        weights = self._pods / (room_left + _SPARE) / self._devices**_DAMPING
        self._weights = weights / weights.sum()

    def worth(self, room: Room) -> Scores:
        """How much of each node's free resource the usual pods can be expected to use."""
        states, same = self.distinct(room._replace(left=np.sort(room.left, axis=1)))
        worth: Scores = np.einsum("ns,s->n", self._worth_by_size(states), self._weights)
        return worth[same]

    def stranded(self, room: Room) -> Scores:
        """What pods of one size would leave of it, as a mean over the pods that such a node is there for."""
        suits = np.isfinite(self._parts[room.rows]) & (self._devices <= self._totals[room.rows, None])
        pods = suits * self._pods
        unused = room.left.sum(axis=1, keepdims=True) - self._usable(room)[1]
        stranded: Scores = (unused * pods).sum(axis=1) / np.maximum(pods.sum(axis=1), 1)
        return stranded

    def distinct(self, room: Room, *parts: Scores) -> tuple[Room, Counts]:
        """The different states among these nodes, and which of them each has. Most nodes are alike."""
        if len(room.rows) <= _FEW:
            return room, np.arange(len(room.rows))
        devices = np.hstack([room.left, *(np.minimum(each, 2) for each in parts)])
        factors = _random_factors(devices.shape[1] + 2)
        keys = self._sorts[room.rows] + factors[0] * room.cpu / 1000 + factors[1] * room.memory / 2**30
        keys += np.einsum("nd,d->n", devices, factors[2:])
        _, first, same = np.unique(keys, return_index=True, return_inverse=True)
        return room.at(first), same

    def _worth_by_size(self, room: Room) -> Scores:
        """Midway between the two bounds, since a node will take a mix of sizes."""
        worth: Scores = np.add(*self._usable(room)) / 2
        return worth

    def _usable(self, room: Room) -> tuple[Scores, Scores]:
        """The free devices that one such pod could choose from, and those that many could go on to use."""
        per_device = np.floor((room.left[:, :, None] + ROUNDING) / self._parts[room.rows][:, None, :])
        slots = per_device.sum(axis=1)
        roomy = np.einsum("nds,nd->ns", np.minimum(per_device, 1, out=per_device), room.left)
        by_cpu = (room.cpu[:, None] + 0.5) / np.maximum(self._cpu, ROUNDING)
        by_memory = (room.memory[:, None] + 0.5) / np.maximum(self._memory, ROUNDING)
        copies = np.floor(np.minimum(np.minimum(by_cpu, by_memory), slots / self._devices)).clip(0)
        return roomy * (copies > 0), roomy * copies * self._devices / np.maximum(slots, 1)

    def _guess(self, nodes: NodeTable) -> Size:
        """Until a pod asks: one device, with half the least cpu and memory that a node has per device."""
        totals = self._totals[self.offered]
        cpu, memory = (nodes.allocatable[name][self.offered] // (2 * totals) for name in ("cpu", "memory"))
        return Size(int(cpu.min()), int(memory.min()), 1) if len(totals) else Size(0, 0, 1)


@cache
def _random_factors(count: int) -> Scores:
    """Sums that are weighted by these tell rows of numbers apart, much faster than comparing them would."""
    return default_rng(count).random(count)


def _parts(nodes: NodeTable, table: DeviceTable | None, size: Size) -> Scores:
    """One tenant's costly selectors must not hold up the others, so out of time it goes without them."""
    try:
        part = _device_parts(nodes, table, size.request)
        if size.where:
            shape = size.where.shape
            part[~wanted_by(nodes, shape) | barred(nodes, shape.tolerations)] = np.inf
    except OverTime:
        return _device_parts(nodes, table, size.request and replace(size.request, selectors=()))
    return part


def _device_parts(nodes: NodeTable, table: DeviceTable | None, request: Request | None) -> Scores:
    if not (table and request):
        return np.ones(nodes.size)
    part: Scores = table.ask(request).part.min(axis=1, initial=np.inf).clip(_SMALLEST_PART)
    return part
