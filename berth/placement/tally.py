"""A count for each row of the node table."""

import numpy as np

from berth.placement.arrays import Counts

MOST_SPARSE_ROWS = 64


class Tally:
    """A dict while few rows count, so that thousands of small workloads do not take an array each."""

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
