"""An amount for each resource and row of the node table."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from berth.placement.arrays import Counts
from berth.placement.tally import MOST_SPARSE_ROWS

_COMMON = ("cpu", "memory", "pods", "ephemeral-storage")


class Totals(Mapping[str, Counts]):
    """A resource that nobody has reads as zeros.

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
