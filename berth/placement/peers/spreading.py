"""Topology spread constraints, and the counts per domain that both the filter and the score read."""

from collections.abc import Iterable
from typing import NamedTuple

from berth.model.constraints import Spread
from berth.model.selectors import Selector
from berth.model.shape import Shape, digest, per_shape
from berth.placement.arrays import Counts, Mask
from berth.placement.matching import barred, wanted_by, wants_digest
from berth.placement.nodes import NodeTable
from berth.placement.peers.counts import PodCounts
from berth.placement.peers.query import NOBODY, Query, Scope, query_for
from berth.placement.peers.terms import Domains, domains_of
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced


class Constraint(NamedTuple):
    written: Spread
    peers: Query
    counts_itself: bool
    needed_keys: tuple[str, ...]
    """A node that lacks one of these labels takes no part."""
    nodes_key: bytes
    """The same for constraints that count on the same nodes, whatever their pods' other differences."""


class CountedNodes(NamedTuple):
    """The nodes whose pods count for a constraint."""

    domains: Domains
    eligible: Mask
    one_per_domain: Counts


@per_shape
def hard_constraints(shape: Shape) -> tuple[Constraint, ...]:
    return _written(shape, "DoNotSchedule")


@per_shape
def soft_constraints(shape: Shape) -> tuple[Constraint, ...]:
    return _written(shape, "ScheduleAnyway")


def constraint_for(shape: Shape, written: Spread, peers: Query, needed_keys: tuple[str, ...]) -> Constraint:
    nodes_key = digest(
        written.topology_key,
        needed_keys,
        written.node_affinity_policy == "Honor" and wants_digest(shape).hex(),
        written.node_taints_policy == "Honor" and shape.tolerations,
    )
    return Constraint(written, peers, peers.matches(shape, {}), needed_keys, nodes_key)


def counted_nodes(nodes: NodeTable, shape: Shape, constraint: Constraint) -> CountedNodes:
    def compute() -> CountedNodes:
        eligible = labelled_with(nodes, constraint.needed_keys)
        if constraint.written.node_affinity_policy == "Honor":
            eligible = eligible & wanted_by(nodes, shape)
        if constraint.written.node_taints_policy == "Honor":
            eligible = eligible & ~barred(nodes, shape.tolerations)
        domains = domains_of(nodes, constraint.written.topology_key)
        return CountedNodes(domains, eligible, domains.one_per_domain(eligible))

    return nodes.memo(("counted", constraint.nodes_key), compute)


def peers_by_domain(snapshot: Snapshot, constraint: Constraint, counted: CountedNodes) -> Counts:
    """For each node, how many of the constraint's pods are in its domain."""
    tally = snapshot.view(PodCounts).count(constraint.peers, with_terminating=False)
    return counted.domains.sums(tally.counts() * counted.eligible)


def labelled_with(nodes: NodeTable, keys: Iterable[str]) -> Mask:
    mask = nodes.present
    for key in keys:
        mask = mask & domains_of(nodes, key).labelled
    return mask


def _written(shape: Shape, when_unsatisfiable: str) -> tuple[Constraint, ...]:
    chosen = [
        each for each in shape.topology_spread_constraints if each.when_unsatisfiable == when_unsatisfiable
    ]
    keys = tuple(each.topology_key for each in chosen)
    return tuple(constraint_for(shape, each, _peers(shape, each), keys) for each in paced(chosen))


def _peers(shape: Shape, written: Spread) -> Query:
    selectors = [written.label_selector]
    if own := {key: shape.labels[key] for key in written.match_label_keys if key in shape.labels}:
        selectors.append(Selector.model_validate({"matchLabels": own}))
    query = query_for([Scope((shape.namespace,))], selectors)
    return query if query.selector.match_expressions else NOBODY  # here, and only here, {} counts no pod
