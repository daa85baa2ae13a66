"""The cluster's nodes as a table of arrays.

A row belongs to a name, not to a Node: a hold may come before its node, or outlive it. Such a row is not
`present`, and nothing is placed on it.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

from berth.model.node import Node
from berth.placement.arrays import Column, Counts, Mask, Totals, Value

T = TypeVar("T")
_MOST_MEMOS = 2048
_UNLIMITED = 2**40


class NodeTable:
    def __init__(self) -> None:
        self.row_of: dict[str, int] = {}
        self.names: list[str] = []
        self.nodes: list[Node | None] = []
        self.present: Mask = np.zeros(0, dtype=bool)
        self.allocatable = Totals(0)
        self.used = Totals(0)
        self.padding = Totals(0)
        self.label_keys = Counter[str]()
        """How many nodes have each."""
        self.device_classes: dict[str, str] = {}
        """The DeviceClass that serves each extended resource, on the nodes whose allocatable lacks it."""
        self._spare_rows: list[int] = []
        self._columns: dict[Hashable, Column[Any]] = {}
        self._memos: dict[Hashable, Any] = {}

    @property
    def size(self) -> int:
        """The length of every array, spare rows included."""
        return len(self.names)

    def ceiling(self, resource: str) -> Counts:
        """The most that each node's holds may add up to. Devices limit a resource that they serve."""
        allocatable = self.allocatable[resource]
        if resource in self.device_classes:
            return np.where(self.present & (allocatable == 0), _UNLIMITED, allocatable)
        return allocatable

    def free(self, resource: str) -> Counts:
        return self.ceiling(resource) - self.used[resource]

    def only(self, row: int) -> Mask:
        mask = np.zeros(self.size, dtype=bool)
        mask[row] = True
        return mask

    def named(self, names: Iterable[str]) -> Mask:
        """A name that has no row is passed over."""
        mask = np.zeros(self.size, dtype=bool)
        mask[[self.row_of[name] for name in names if name in self.row_of]] = True
        return mask

    def label(self, key: str) -> Column[str]:
        if key not in self.label_keys:  # pods name keys freely, so all such keys share a column
            return self.column("no label", lambda node: None)
        return self.column(("label", key), lambda node: node.labels.get(key))

    def annotation(self, key: str) -> Column[str]:
        """Of one that a plugin has declared."""
        return self.column(("annotation", key), lambda node: node.annotations.get(key))

    def column(self, name: Hashable, read: Callable[[Node], Value | None]) -> Column[Value]:
        """A column that is built on first use and then kept up to date."""
        column = self._columns.get(name)
        if column is None or len(column.code_of) > 2 * self.size + 2:  # mostly values of departed nodes
            if len(self._columns) >= _MOST_MEMOS:
                self._columns.clear()
            column = self._columns[name] = Column(read, self.nodes)
        return column

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A result that depends on the nodes alone, kept until one changes. Callers must not alter it."""
        if key not in self._memos:
            if len(self._memos) >= _MOST_MEMOS:
                self._memos.clear()
            self._memos[key] = compute()
        return cast(T, self._memos[key])

    def row_for(self, name: str) -> int:
        row = self.row_of.get(name)
        if row is None:
            if not self._spare_rows:
                self._grow(self.size + self.size // 8 + 8)
            row = self.row_of[name] = self._spare_rows.pop()
            self.names[row] = name
        return row

    def set_node(self, row: int, node: Node | None) -> None:
        if old := self.nodes[row]:
            self.allocatable.add(row, old.allocatable, -1)
            for key in old.labels:
                self.label_keys[key] -= 1
                if not self.label_keys[key]:
                    del self.label_keys[key]
        if node:
            self.allocatable.add(row, node.allocatable)
            self.label_keys.update(node.labels.keys())
        self.nodes[row] = node
        self.present[row] = node is not None
        for column in self._columns.values():
            column.update(row, node)
        self._memos.clear()

    def vacate(self, row: int) -> None:
        del self.row_of[self.names[row]]
        self.names[row] = ""
        self._spare_rows.append(row)

    def _grow(self, rows: int) -> None:
        added = rows - self.size
        self._spare_rows += reversed(range(self.size, rows))
        self.names += [""] * added
        self.nodes += [None] * added
        self.present = np.pad(self.present, (0, added))
        for totals in (self.allocatable, self.used, self.padding):
            totals.grow(rows)
        self._columns.clear()
        self._memos.clear()
