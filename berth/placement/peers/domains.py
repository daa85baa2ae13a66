"""A topology: the nodes grouped into domains by the value of one label."""

import numpy as np

from berth.placement.arrays import Counts, Mask
from berth.placement.columns import ABSENT
from berth.placement.nodes import NodeTable


class Domains:
    def __init__(self, nodes: NodeTable, key: str) -> None:
        self.codes = nodes.label(key).codes
        self.labelled: Mask = self.codes != ABSENT
        self._sizes = np.bincount(self.codes, minlength=1)
        self._one_node_each = bool((self._sizes[ABSENT + 1 :] <= 1).all())

    def sums(self, counts: Counts) -> Counts:
        """For each node, the sum over its domain; 0 for a node without the label."""
        if self._one_node_each:
            return counts * self.labelled
        totals = np.zeros(len(self._sizes), dtype=np.int64)
        np.add.at(totals, self.codes, counts)
        totals[ABSENT] = 0
        return totals.take(self.codes)

    def count(self, among: Mask) -> int:
        """How many domains these nodes are in. Nodes without the label make one more."""
        seen = np.zeros(len(self._sizes), dtype=bool)
        seen[self.codes[among]] = True
        return int(np.count_nonzero(seen))

    def delegates(self, among: Mask) -> Counts:
        """One row for each domain that these nodes are in."""
        rows = np.flatnonzero(among)
        chosen = np.full(len(self._sizes), -1)
        chosen[self.codes[rows]] = rows
        return chosen[chosen >= 0]


def domains_of(nodes: NodeTable, key: str) -> Domains:
    return nodes.memo(("domains", key), lambda: Domains(nodes, key))
