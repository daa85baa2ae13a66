"""The cluster's usual pod sizes as arrays, and how much of a node's free room they can use."""

from collections.abc import Mapping

import numpy as np
from numpy.random import default_rng

from berth.placement.arrays import Mask, Scores
from berth.placement.devices.table import DeviceTable
from berth.placement.matching import barred, wanted_by
from berth.placement.nodes import NodeTable
from berth.placement.stranding.census import Size
from berth.placement.stranding.room import ROUNDING, Room

_SMALLEST_PART = 1e-6
_SPARE = 8
"""Added to the room that is left for a size, so that no weight is without bound."""
_FEW = 8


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
        parts = {key: _parts(nodes, table, size) for key, size in {s[3:]: s for s in sizes}.items()}
        self._parts = np.array([parts[size[3:]] for size in sizes]).T
        """The part of a device that each size takes on each node: infinite where it may not run."""
        mixed = zip(default_rng(0).random(len(parts)), parts.values(), strict=True)
        self._sorts: Scores = np.sum([factor / part for factor, part in mixed], axis=0)
        """A number that is the same for nodes with the same parts."""

        room = Room.of(nodes, resource, table, np.flatnonzero(self.offered))
        self.free = float(room.left.sum())
        # A size counts by its pods, and the more as room for it runs out: whole nodes, or one GPU model.
        weights = self._pods / (self._worth_by_size(room).sum(axis=0) + _SPARE)
        self._weights = weights / weights.sum()

    def worth(self, room: Room) -> Scores:
        """How much of each node's free resource the usual pods can be expected to use."""
        worth: Scores = (self._worth_by_size(room) * self._weights).sum(axis=1)
        return worth

    def stranded(self, room: Room) -> Scores:
        """What pods of one size would leave of it, as a mean over the pods that such a node is there for."""
        suits = np.isfinite(self._parts[room.rows]) & (self._devices <= self._totals[room.rows, None])
        pods = suits * self._pods
        unused = room.left.sum(axis=1, keepdims=True) - self._usable(room)[1]
        stranded: Scores = (unused * pods).sum(axis=1) / np.maximum(pods.sum(axis=1), 1)
        return stranded

    def _worth_by_size(self, room: Room) -> Scores:
        """Midway between the two bounds, since a node will take a mix of sizes. Alike nodes count once."""
        if len(room.rows) <= _FEW:
            return np.add(*self._usable(room)) / 2
        left = room.left.round(9)
        left[:, 1:].sort(axis=1)
        states = np.column_stack([self._sorts[room.rows], room.cpu, room.memory, left])
        as_bytes = np.ascontiguousarray(states).view(f"V{states.itemsize * states.shape[1]}").ravel()
        _, first, same = np.unique(as_bytes, return_index=True, return_inverse=True)
        worth: Scores = np.add(*self._usable(room.at(first))) / 2
        return worth[same]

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


def _parts(nodes: NodeTable, table: DeviceTable | None, size: Size) -> Scores:
    if table and size.request is not None:
        part: Scores = table.ask(size.request).part.min(axis=1, initial=np.inf).clip(_SMALLEST_PART)
    else:
        part = np.ones(nodes.size)
    if size.where:
        shape = size.where.shape
        part[~wanted_by(nodes, shape) | barred(nodes, shape.tolerations)] = np.inf
    return part
