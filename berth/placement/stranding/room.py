"""What nodes have free of one scarce resource, and what would be left after one more pod."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from berth.placement.arrays import Counts, Scores
from berth.placement.devices.table import Ask, DeviceTable
from berth.placement.nodes import NodeTable

ROUNDING = 1e-9
"""Parts of devices are floats here. They only steer a choice: the rules decide exactly what fits."""


class Room(NamedTuple):
    """One element for each of some nodes. A node may come several times, in different states."""

    rows: Counts
    cpu: Scores
    memory: Scores
    left: Scores
    """First the free units of a device plugin's resource, then the free part of each DRA device."""

    @classmethod
    def of(cls, nodes: NodeTable, resource: str, table: DeviceTable | None, rows: Counts) -> "Room":
        cpu, memory, units = (
            np.maximum(nodes.allocatable[name][rows] - nodes.used[name][rows], 0.0)
            for name in ("cpu", "memory", resource)
        )
        return cls(rows, cpu, memory, np.column_stack([units, table.left[rows]]) if table else units[:, None])

    def joined(self, other: "Room") -> "Room":
        return Room._make(np.concatenate(pair) for pair in zip(self, other, strict=True))

    def at(self, places: Counts) -> "Room":
        return Room(self.rows[places], self.cpu[places], self.memory[places], self.left[places])


def outcomes(room: Room, units: int, asks: Sequence[Ask]) -> tuple[Counts, Scores]:
    """The ways to serve a pod: for each, a place in `room`, and that node's `left` afterwards.

    Each node has at least one: the tightest devices. A pod that takes one device also tries each other one.
    """
    places, left = np.arange(len(room.rows)), room.left.copy()
    devices = left[:, 1:]
    if units:
        by_plugin = left[:, 0] >= units
        left[by_plugin, 0] -= units
        if devices.size:
            _take_tightest(devices, units, np.where(by_plugin, np.inf, 1.0)[:, None])
    for ask in asks:
        _take_tightest(devices, ask.count, ask.part[room.rows])
    if units or [ask.count for ask in asks] != [1]:
        return places, left
    part, before = asks[0].part[room.rows], room.left[:, 1:]
    tightest = (before * (devices < before)).max(axis=1, keepdims=True, initial=0)
    others, columns = np.nonzero((before + ROUNDING >= part) & (before != tightest))
    instead = room.left[others]
    instead[np.arange(len(others)), columns + 1] -= part[others, columns]
    return np.concatenate([places, others]), np.concatenate([left, instead])


def _take_tightest(devices: Scores, count: int, part: Scores) -> None:
    slack = devices - part
    slack[slack < -ROUNDING] = np.inf
    is_taken = (slack.argsort(axis=1, kind="stable").argsort(axis=1) < count) & np.isfinite(slack)
    devices[is_taken] = slack[is_taken]
