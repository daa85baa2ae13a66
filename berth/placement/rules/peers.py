"""The rules between pods: topology spread, affinity and anti-affinity.

A slot repels as its pod would, but lets in only the pods of its own booking, since its pod may never come.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import orjson

from berth.model.cures import PLACED, RELEASED
from berth.model.hold import Hold
from berth.model.kinds import NAMESPACES, NODES
from berth.model.node import HOSTNAME
from berth.model.pod import Pod
from berth.model.shape import Shape, per_shape
from berth.placement.arguments import SpreadArgs
from berth.placement.arrays import Counts, Mask
from berth.placement.peers.counts import ExistingTerms, PodCounts
from berth.placement.peers.default_spread import SELECTING_KINDS, Workloads
from berth.placement.peers.query import Query
from berth.placement.peers.spreading import Constraint, counted_nodes, hard_constraints
from berth.placement.peers.terms import domains_of, terms_of, weighted_sums
from berth.placement.rule import Reason, Rejection, Rule, Topology
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_SKEWED = Reason("SpreadSkew", "node(s) didn't match pod topology spread constraints")
_UNLABELLED = Reason("SpreadLabelMissing", f"{_SKEWED} (missing required label)")
_NO_PEER = Reason("PodAffinity", "node(s) didn't match pod affinity rules")
_AVOIDED = Reason("PodAntiAffinity", "node(s) didn't match pod anti-affinity rules")
_REPELLED = Reason("ExistingAntiAffinity", "node(s) didn't satisfy existing pods anti-affinity rules")


class TopologySpread(Rule):
    """A pod may not put its domain more than `maxSkew` ahead of the emptiest one."""

    plugin = "PodTopologySpread"
    cures = frozenset({NODES.name, PLACED, RELEASED})
    Args = SpreadArgs
    args: SpreadArgs

    def __init__(self, args: SpreadArgs | None = None) -> None:
        super().__init__(args)
        self._has_defaults = bool(self.args.defaults("DoNotSchedule"))
        if self._has_defaults:
            self.cures |= SELECTING_KINDS

    def constraints(self, snapshot: Snapshot, shape: Shape) -> Sequence[Constraint]:
        if shape.topology_spread_constraints:
            return hard_constraints(shape)
        if not self._has_defaults:
            return ()
        return snapshot.view(Workloads).constraints(shape, self.args, "DoNotSchedule")

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        return self.after_evictions(snapshot, pod, ()) if self.couples(snapshot, pod) else ()

    def after_evictions(self, snapshot: Snapshot, pod: Pod, evictable: Sequence[Hold]) -> Iterator[Rejection]:
        pod_counts = snapshot.view(PodCounts)
        passing = snapshot.nodes.present  # a node reports only the first constraint that it fails
        for constraint in paced(self.constraints(snapshot, pod.shape)):
            counted, written = counted_nodes(snapshot.nodes, pod.shape, constraint), constraint.written
            yield Rejection(_UNLABELLED, passing & ~counted.domains.labelled)
            passing = within_skew = passing & counted.domains.labelled
            enough_domains = len(counted.one_per_domain) >= max(written.min_domains, 1)
            gone = _matching(snapshot, evictable, constraint.peers)
            everyone = pod_counts.count(constraint.peers, with_terminating=False)
            certain = pod_counts.count(constraint.peers, with_terminating=False, attracting=pod)
            # The skew must hold whether or not other bookings' pods come.
            for tally in (everyone,) if certain.total == everyone.total else (everyone, certain):
                peers = counted.domains.sums(tally.counts() * counted.eligible)
                fewest = int(peers.take(counted.one_per_domain).min()) if enough_domains else 0
                within_skew = within_skew & (
                    peers <= fewest + written.max_skew - constraint.counts_itself + gone
                )
            yield Rejection(_SKEWED, passing & ~within_skew, unresolvable=False)
            passing = within_skew

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(self.constraints(snapshot, pod.shape))

    def affected_by(self, snapshot: Snapshot, pod: Pod, other: Shape) -> bool:
        return any(each.peers.matches(other, {}) for each in self.constraints(snapshot, pod.shape))

    def ineligible(self, snapshot: Snapshot, pod: Pod) -> Iterable[Mask]:
        keys = (each.written.topology_key for each in self.constraints(snapshot, pod.shape))
        return (~domains_of(snapshot.nodes, key).labelled for key in keys)

    def topologies(self, snapshot: Snapshot, shape: Shape) -> Iterable[Topology]:
        for each in hard_constraints(shape):  # not the profile's defaults, which `relaxed` cannot take away
            yield Topology(each.written.topology_key, counted_nodes(snapshot.nodes, shape, each).eligible)

    def relaxed(self, shape: Shape) -> Shape:
        if not hard_constraints(shape):
            return shape
        return _with_idle_spread(shape) if self._has_defaults else _without_spread(shape)


class PodAffinity(Rule):
    """A pod joins the domains of a pod that matches all its terms, unless it is the first such pod."""

    plugin = "InterPodAffinity"
    # A release helps too: once its last peer has left, a pod is the first of its group again.
    cures = frozenset({NODES.name, NAMESPACES.name, PLACED, RELEASED})

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        return self.after_evictions(snapshot, pod, ())

    def after_evictions(self, snapshot: Snapshot, pod: Pod, evictable: Sequence[Hold]) -> list[Rejection]:
        if not self.couples(snapshot, pod):
            return []
        terms = terms_of(pod.shape)
        peers = (
            snapshot.view(PodCounts).count(terms.all_required, with_terminating=True, attracting=pod).counts()
        )
        gone = _matching(snapshot, evictable, terms.all_required)
        may_be_first = terms.all_required.matches(pod.shape, snapshot.objects(NAMESPACES))
        joins = is_first = snapshot.nodes.present
        for term in paced(terms.attracting):
            domains = domains_of(snapshot.nodes, term.topology_key)
            joins = joins & (domains.sums(peers) > gone)
            if may_be_first:
                is_first = is_first & domains.labelled & (peers @ domains.labelled <= gone)
        return [Rejection(_NO_PEER, ~(joins | is_first) if may_be_first else ~joins)]

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.affinity.pod_affinity.required)

    def affected_by(self, snapshot: Snapshot, pod: Pod, other: Shape) -> bool:
        namespaces = snapshot.objects(NAMESPACES)
        return self.couples(snapshot, pod) and terms_of(pod.shape).all_required.matches(other, namespaces)

    def ineligible(self, snapshot: Snapshot, pod: Pod) -> Iterable[Mask]:
        terms = pod.shape.affinity.pod_affinity.required
        return (~domains_of(snapshot.nodes, term.topology_key).labelled for term in paced(terms))

    def topologies(self, snapshot: Snapshot, shape: Shape) -> Iterable[Topology]:
        return (Topology(term.topology_key) for term in shape.affinity.pod_affinity.required)

    def relaxed(self, shape: Shape) -> Shape:
        return _without_affinity(shape) if shape.affinity.pod_affinity.required else shape


class PodAntiAffinity(Rule):
    """A pod avoids the domains of the pods that its terms name."""

    plugin = "InterPodAffinity"
    cures = frozenset({NODES.name, NAMESPACES.name, RELEASED})

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if pod.shape.repels:
            pod_counts, terms = snapshot.view(PodCounts), terms_of(pod.shape).repelling
            rivals = [(term, pod_counts.count(term.query, with_terminating=True)) for term in terms]
            yield Rejection(_AVOIDED, weighted_sums(snapshot.nodes, rivals) > 0, unresolvable=False)

    def after_evictions(self, snapshot: Snapshot, pod: Pod, evictable: Sequence[Hold]) -> Iterable[Rejection]:
        for term in terms_of(pod.shape).repelling:
            rivals = snapshot.view(PodCounts).count(term.query, with_terminating=True).counts()
            in_domain = domains_of(snapshot.nodes, term.topology_key).sums(rivals)
            yield Rejection(_AVOIDED, in_domain > _matching(snapshot, evictable, term.query))

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return pod.shape.repels

    def affected_by(self, snapshot: Snapshot, pod: Pod, other: Shape) -> bool:
        return _repels(snapshot, pod.shape, other)


class OthersAntiAffinity(Rule):
    """A pod avoids the domains of the pods whose terms name it.

    It couples nothing: every commit is checked against the arrival of a pod that repels.
    """

    plugin = "InterPodAffinity"
    cures = PodAntiAffinity.cures

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if rivals := snapshot.view(ExistingTerms).repelling.matching(pod.shape):
            yield Rejection(_REPELLED, weighted_sums(snapshot.nodes, rivals) > 0, unresolvable=False)

    def after_evictions(self, snapshot: Snapshot, pod: Pod, evictable: Sequence[Hold]) -> Iterable[Rejection]:
        for term, tally in paced(snapshot.view(ExistingTerms).repelling.matching(pod.shape)):
            rivals = tally.counts()
            yield Rejection(_REPELLED, domains_of(snapshot.nodes, term.topology_key).sums(rivals) > rivals)

    def affected_by(self, snapshot: Snapshot, pod: Pod, other: Shape) -> bool:
        return _repels(snapshot, other, pod.shape)


@per_shape
def _without_spread(shape: Shape) -> Shape:
    return shape.changed(topologySpreadConstraints=None)


@per_shape
def _with_idle_spread(shape: Shape) -> Shape:
    """With a soft constraint that selects no pod, since a shape that has none gets the defaults."""
    idle = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "ScheduleAnyway"}
    return shape.changed(topologySpreadConstraints=[idle])


@per_shape
def _without_affinity(shape: Shape) -> Shape:
    affinity = orjson.loads(shape.text)["affinity"]
    del affinity["podAffinity"]
    return shape.changed(affinity=affinity)


def _repels(snapshot: Snapshot, shape: Shape, other: Shape) -> bool:
    namespaces = snapshot.objects(NAMESPACES)
    return shape.repels and any(term.query.matches(other, namespaces) for term in terms_of(shape).repelling)


def _matching(snapshot: Snapshot, holds: Sequence[Hold], query: Query) -> Counts | int:
    """How many of these pods on each node match."""
    if not holds:
        return 0
    nodes, namespaces = snapshot.nodes, snapshot.objects(NAMESPACES)
    shapes = {hold.pod.shape.key: hold.pod.shape for hold in holds}
    keys = {key for key, shape in paced(shapes.items()) if query.matches(shape, namespaces)}
    rows = [nodes.row_of[hold.node] for hold in holds if hold.pod.shape.key in keys]
    return np.bincount(np.array(rows, dtype=np.int64), minlength=nodes.size)
