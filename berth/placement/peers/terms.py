"""A pod's affinity terms, as queries."""

from collections.abc import Sequence
from typing import NamedTuple

from berth.model.constraints import PodTerm
from berth.model.shape import Shape, per_shape
from berth.placement.peers.query import Query, Scope, query_for


class Term(NamedTuple):
    query: Query
    topology_key: str
    weight: int = 1
    required: bool = False


class Terms(NamedTuple):
    companions: Query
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
        companions=query(affinity.required),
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
