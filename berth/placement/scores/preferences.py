"""The scores for what a pod prefers: soft taints, node affinity, pod affinity and spread.

Each is normalised over the feasible nodes.
"""

import math

import numpy as np

from berth.model.node import HOSTNAME
from berth.model.pod import Pod
from berth.model.shape import Shape, digest, per_shape
from berth.placement.arguments import NodeAffinityArgs, PodAffinityArgs, SpreadArgs
from berth.placement.arrays import Counts, Mask, Scores
from berth.placement.matching import matching_term, untolerated
from berth.placement.peers.counts import ExistingTerms, PodCounts
from berth.placement.peers.default_spread import Workloads
from berth.placement.peers.spreading import (
    Constraint,
    counted_nodes,
    labelled_with,
    peers_by_domain,
    soft_constraints,
)
from berth.placement.peers.terms import has_terms, terms_of, weighted_sums
from berth.placement.score import Score, Weights, normalized
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_SOFT = ("PreferNoSchedule",)


class SoftTaints(Score):
    """Prefers nodes with fewer PreferNoSchedule taints that the pod does not tolerate."""

    plugin = "TaintToleration"
    weight = 3
    reads = frozenset({"tolerations"})

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        nodes, tolerations = snapshot.nodes, pod.shape.tolerations
        if not nodes.memo("softly tainted", lambda: bool(untolerated(nodes, (), _SOFT).any())):
            return None
        counts: Counts = nodes.memo(
            ("soft taints", tolerations), lambda: untolerated(nodes, tolerations, _SOFT)
        )
        shares = normalized(counts, feasible)
        return None if shares is None else 100 - shares

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return False


class PreferredNodes(Score):
    """Prefers nodes by the weights of the preferred terms that they match: the pod's, and the profile's."""

    plugin = "NodeAffinity"
    Args = NodeAffinityArgs
    args: NodeAffinityArgs
    weight = 2
    reads = frozenset({"affinity"})

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        nodes = snapshot.nodes
        preferred = pod.shape.affinity.node_affinity.preferred + self.args.added_affinity.preferred
        if not preferred:
            return None

        def weights() -> Counts:
            sums = np.zeros(nodes.size, dtype=np.int64)
            for each in preferred:
                sums += each.weight * matching_term(nodes, each.preference)
            return sums

        return normalized(nodes.memo((self, _preferences_digest(pod.shape)), weights), feasible)

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return False


@per_shape
def _preferences_digest(shape: Shape) -> bytes:
    return digest(shape.affinity.node_affinity.preferred)


class PreferredPeers(Score):
    """Prefers domains by the weighted terms that link the pod with placed pods, in both directions."""

    plugin = "InterPodAffinity"
    Args = PodAffinityArgs
    args: PodAffinityArgs
    weight = 2
    reads = frozenset({"affinity", "labels", "namespace"})

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        own = terms_of(pod.shape).preferred if has_terms(pod.shape) else ()
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return None  # as for kube-scheduler, their required terms are then ignored too
        links = snapshot.view(ExistingTerms).scoring.matching(pod.shape)
        if (hard := self.args.hard_pod_affinity_weight) != 1:
            links = [(term._replace(weight=hard) if term.required else term, at) for term, at in links]
        for term in own:
            attracted = pod if term.weight > 0 else None
            links.append(
                (
                    term,
                    snapshot.view(PodCounts).count(term.query, with_terminating=True, attracting=attracted),
                )
            )
        if not links:
            return None
        sums = weighted_sums(snapshot.nodes, links)
        contenders = sums[feasible]
        lowest, highest = contenders.min(), contenders.max()
        return np.floor(100 * ((sums - lowest) / (highest - lowest))) if highest > lowest else None

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return has_terms(pod.shape)


class SoftSpread(Score):
    """Prefers the domains with the fewest peers, by `ScheduleAnyway` constraints: the pod's, or defaults."""

    plugin = "PodTopologySpread"
    Args = SpreadArgs
    args: SpreadArgs
    weight = 2
    reads = frozenset(
        {
            *("topology_spread_constraints", "controller", "labels", "namespace"),
            *("affinity", "node_selector", "tolerations"),
        }
    )

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        constraints, nodes = self._constraints(snapshot, pod.shape), snapshot.nodes
        if not constraints:
            return None
        ranked = feasible & labelled_with(nodes, constraints[0].needed_keys)
        if not ranked.any():
            return None
        crowding = np.zeros(nodes.size)
        for constraint in paced(constraints):
            counted = counted_nodes(nodes, pod.shape, constraint)
            by_host = constraint.written.topology_key == HOSTNAME
            if by_host:  # kube-scheduler counts a node's own pods whatever the constraint's policies say
                counted = counted._replace(eligible=nodes.present)
            per_peer = math.log((np.count_nonzero(ranked) if by_host else counted.domains.count(ranked)) + 2)
            crowding += peers_by_domain(snapshot, constraint, counted) * per_peer
            crowding += counted.domains.labelled * float(constraint.written.max_skew - 1)
        crowding = np.rint(crowding)
        contenders = crowding[ranked]
        lowest, highest = contenders.min(), contenders.max()
        points: Scores = ranked * (
            np.floor((highest + lowest - crowding) * 100 / highest) if highest else 100.0
        )
        return points

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return any(constraint.counts_itself for constraint in self._constraints(snapshot, pod.shape))

    def when_packing(self, weights: Weights) -> Score:
        """Spreading that no pod asked for would undo the packing."""
        return SoftSpread(SpreadArgs.read({"defaultingType": "List"}))

    def gives_way(self, pod: Pod) -> bool:
        return not pod.shape.topology_spread_constraints

    def _constraints(self, snapshot: Snapshot, shape: Shape) -> tuple[Constraint, ...]:
        if shape.topology_spread_constraints:
            return soft_constraints(shape)
        return snapshot.view(Workloads).constraints(shape, self.args, "ScheduleAnyway")
