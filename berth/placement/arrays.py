"""Arrays with one element for each row of the node table."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.model.node import Node

Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]
Scores = NDArray[np.float64]


Value = TypeVar("Value", bound=Hashable)

ABSENT = 0
"""The code of a row that has no node, or whose node lacks the property."""


class Column(Generic[Value]):
    """One property of every node, as small integers, so that a test runs once per distinct value."""

    def __init__(self, read: Callable[[Node], Value | None], nodes: Sequence[Node | None]) -> None:
        self._read = read
        self.code_of: dict[Value | None, int] = {None: ABSENT}
        self.codes: Counts = np.array([self._code(node) for node in nodes], dtype=np.int64)

    def update(self, row: int, node: Node | None) -> None:
        self.codes[row] = self._code(node)

    def among(self, values: Iterable[Value]) -> Mask:
        table = np.zeros(len(self.code_of), dtype=bool)
        table[[self.code_of[value] for value in values if value in self.code_of]] = True
        return table[self.codes]

    def where(self, test: Callable[[Value | None], bool]) -> Mask:
        return self.measure(test).astype(bool)

    def measure(self, size: Callable[[Value | None], int]) -> Counts:
        return np.array([size(value) for value in self.code_of], dtype=np.int64)[self.codes]

    def _code(self, node: Node | None) -> int:
        return self.code_of.setdefault(self._read(node) if node else None, len(self.code_of))


MOST_SPARSE_ROWS = 64


class Tally:
    """A count for each row. It is a dict while few count, so that small workloads take no array each."""

    __slots__ = ("_dense", "_size", "_sparse", "total")

    def __init__(self, size: int) -> None:
        self.total = 0
        self._size = size
        self._sparse: dict[int, int] = {}
        self._dense: Counts | None = None

    def add(self, row: int, count: int) -> None:
        self.total += count
        if self._dense is not None:
            self._dense[row] += count
        elif left := self._sparse.pop(row, 0) + count:
            self._sparse[row] = left
            if len(self._sparse) > MOST_SPARSE_ROWS:
                self._dense, self._sparse = self.counts(), {}

    def add_to(self, sums: Counts, weight: int) -> None:
        if self._dense is not None:
            sums += weight * self._dense
        for row, count in self._sparse.items():
            sums[row] += weight * count

    def counts(self) -> Counts:
        """The array may be the tally's own: do not alter or keep it."""
        if self._dense is not None:
            return self._dense
        counts = np.zeros(self._size, dtype=np.int64)
        counts[list(self._sparse)] = list(self._sparse.values())
        return counts


_COMMON = ("cpu", "memory", "pods", "ephemeral-storage")


class Totals(Mapping[str, Counts]):
    """An amount for each resource and row. A resource that nobody has reads as zeros.

    Pods name resources freely, so one gets an array of its own only when many rows have it.
    """

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self._dense: dict[str, Counts] = {}
        self._sparse: dict[str, dict[int, int]] = {}

    def __getitem__(self, resource: str) -> Counts:
        if (column := self._dense.get(resource)) is None:
            column = np.zeros(self.rows, dtype=np.int64)
            if few := self._sparse.get(resource):
                column[list(few)] = list(few.values())
        return column

    def __setitem__(self, resource: str, column: Counts) -> None:
        self._sparse.pop(resource, None)
        self._dense[resource] = column

    def __contains__(self, resource: object) -> bool:
        return resource in self._dense or resource in self._sparse

    def __iter__(self) -> Iterator[str]:
        return chain(self._dense, self._sparse)

    def __len__(self) -> int:
        return len(self._dense) + len(self._sparse)

    def add(self, row: int, amounts: dict[str, int], times: int = 1) -> None:
        for resource, value in amounts.items():
            if (column := self._dense.get(resource)) is None:
                self._add_sparse(row, resource, value * times)
                continue
            column[row] = left = column.item(row) + value * times
            if not left and resource not in _COMMON and not column.any():
                del self._dense[resource]  # it may be named after a thing that comes and goes

    def grow(self, rows: int) -> None:
        for resource, values in self._dense.items():
            self._dense[resource] = np.pad(values, (0, rows - self.rows))
        self.rows = rows

    def _add_sparse(self, row: int, resource: str, value: int) -> None:
        few = self._sparse.setdefault(resource, {})
        if left := few.pop(row, 0) + value:
            few[row] = left
        if resource in _COMMON or len(few) > MOST_SPARSE_ROWS:
            self[resource] = self[resource]
        elif not few:
            del self._sparse[resource]
