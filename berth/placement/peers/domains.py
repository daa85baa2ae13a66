"""A topology: the nodes grouped into domains by the value of one label."""

from collections.abc import Iterable
from functools import cached_property, reduce

import numpy as np

from berth.model.constraints import WHOLE_CLUSTER
from berth.placement.arrays import Counts, Mask
from berth.placement.columns import ABSENT
from berth.placement.nodes import NodeTable
from berth.placement.peers.terms import Term
from berth.placement.tally import Tally
from berth.placement.time_limit import paced


class Domains:
    def __init__(self, nodes: NodeTable, key: str) -> None:
        self._codes = nodes.present.astype(np.int64) if key == WHOLE_CLUSTER else nodes.label(key).codes
        self.labelled: Mask = self._codes != ABSENT
        self._sizes = np.bincount(self._codes, minlength=1)
        self._one_node_each = bool((self._sizes[ABSENT + 1 :] <= 1).all())
        self._occupied = np.flatnonzero(self._sizes)
        self._starts = (self._sizes.cumsum() - self._sizes)[self._occupied]

    def sums(self, counts: Counts) -> Counts:
        """For each node, the sum over its domain; 0 for a node without the label."""
        if self._one_node_each:
            return counts * self.labelled
        totals = np.zeros(len(self._sizes), dtype=np.int64)
        totals[self._occupied] = np.add.reduceat(counts.take(self._order), self._starts)
        totals[ABSENT] = 0
        return totals.take(self._codes)

    def count(self, among: Mask) -> int:
        """How many domains these nodes are in. Nodes without the label make one more."""
        return int(np.count_nonzero(np.logical_or.reduceat(among.take(self._order), self._starts)))

    def one_per_domain(self, among: Mask) -> Counts:
        """One row for each domain that these nodes are in."""
        rows = np.flatnonzero(among)
        chosen = np.full(len(self._sizes), -1)
        chosen[self._codes[rows]] = rows
        return chosen[chosen >= 0]

    @cached_property
    def _order(self) -> Counts:
        """The rows, domain by domain. Each occupied domain begins at its element of `_starts`."""
        return np.argsort(self._codes, kind="stable")


def domains_of(nodes: NodeTable, key: str) -> Domains:
    return nodes.memo(("domains", key if _has_domains(nodes, key) else None), lambda: Domains(nodes, key))


def weighted_sums(nodes: NodeTable, links: Iterable[tuple[Term, Tally]]) -> Counts:
    """For each node, the terms' weights times their pods in its domain. A term costs only its few rows."""
    by_key: dict[str, Counts] = {}
    for term, tally in paced(links):
        if _has_domains(nodes, key := term.topology_key):
            if key not in by_key:
                by_key[key] = np.zeros(nodes.size, dtype=np.int64)
            tally.add_to(by_key[key], term.weight)
    sums = (domains_of(nodes, key).sums(counts) for key, counts in paced(by_key.items()))
    return reduce(np.add, sums) if by_key else np.zeros(nodes.size, dtype=np.int64)


def _has_domains(nodes: NodeTable, key: str) -> bool:
    return key in nodes.label_keys or key == WHOLE_CLUSTER
