"""One property of every node, as small integers, so that a test runs once per distinct value."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

import numpy as np

from berth.model.node import Node
from berth.placement.arrays import Counts, Mask

Value = TypeVar("Value", bound=Hashable)

ABSENT = 0
"""The code of a row that has no node, or whose node lacks the property."""


class Column(Generic[Value]):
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
