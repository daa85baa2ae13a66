"""A pod's affinity terms as queries, and the topology domains over which their pods are summed."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from berth.model.constraints import WHOLE_CLUSTER, PodTerm
from berth.model.shape import Shape, per_shape
from berth.placement.arrays import ABSENT, Counts, Mask, Tally
from berth.placement.nodes import NodeTable
from berth.placement.peers.query import Query, Scope, query_for
from berth.placement.time_limit import paced


class Term(NamedTuple):
    query: Query
    topology_key: str
    weight: int = 1
    required: bool = False


class Terms(NamedTuple):
    all_required: Query
    """The pods that match every required affinity term."""
    attracting: tuple[Term, ...]
    repelling: tuple[Term, ...]
    preferred: tuple[Term, ...]
    """Those of anti-affinity have negative weights."""


def terms_of(shape: Shape) -> Terms:
    return _terms_of(shape.common)  # they do not depend on the pod's labels


@per_shape
def _terms_of(shape: Shape) -> Terms:
    def query(terms: Sequence[PodTerm]) -> Query:
        return query_for((_scope(each, shape) for each in terms), (each.label_selector for each in terms))

    def term(written: PodTerm, weight: int | None = None) -> Term:
        return Term(query([written]), written.topology_key, 1 if weight is None else weight, weight is None)

    affinity, anti_affinity = shape.affinity.pod_affinity, shape.affinity.pod_anti_affinity
    return Terms(
        all_required=query(affinity.required),
        attracting=tuple(map(term, affinity.required)),
        repelling=tuple(map(term, anti_affinity.required)),
        preferred=tuple(
            term(each.pod_affinity_term, sign * each.weight)
            for sign, side in ((1, affinity), (-1, anti_affinity))
            for each in side.preferred
        ),
    )


def has_terms(shape: Shape) -> bool:
    """A quick test that spares most pods `terms_of`."""
    affinity, anti_affinity = shape.affinity.pod_affinity, shape.affinity.pod_anti_affinity
    return bool(affinity.required or affinity.preferred or anti_affinity.required or anti_affinity.preferred)


def _scope(term: PodTerm, owner: Shape) -> Scope:
    if not term.namespaces and term.namespace_selector is None:
        return Scope((owner.namespace,))
    return Scope(tuple(sorted(set(term.namespaces))), term.namespace_selector)


class Domains:
    """The nodes, grouped by the value of one label."""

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
