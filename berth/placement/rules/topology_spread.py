"""A pod may not put its domain more than `maxSkew` ahead of the emptiest one."""

from collections.abc import Iterable

import numpy as np

from berth.model.cures import PLACED, RELEASED
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.placement.arrays import Counts, Mask
from berth.placement.peers.spreading import Constraint, Ground, ground_of, hard_constraints, peers_by_domain
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_REASON = "node(s) didn't match pod topology spread constraints"


class TopologySpread(Rule):
    plugin = "PodTopologySpread"
    cures = frozenset({NODES.name, PLACED, RELEASED})

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not self.couples(snapshot, pod):
            return
        passing = np.ones_like(candidates)  # a node reports only the first constraint that it fails
        for constraint in paced(hard_constraints(pod.shape)):
            ground = ground_of(snapshot.nodes, pod.shape, constraint)
            yield Rejection(f"{_REASON} (missing required label)", passing & ~ground.domains.labelled)
            passing &= ground.domains.labelled
            peers = peers_by_domain(snapshot, constraint, ground)
            skewed = peers > most_peers(constraint, ground, peers)
            yield Rejection(_REASON, passing & skewed, hopeless=False)
            passing &= ~skewed

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.topology_spread_constraints and hard_constraints(pod.shape))


def most_peers(constraint: Constraint, ground: Ground, peers: Counts) -> int:
    """The most that a domain may have and still take the pod."""
    enough_domains = len(ground.delegates) >= max(constraint.written.min_domains, 1)
    fewest = int(peers.take(ground.delegates).min()) if enough_domains else 0
    return fewest + constraint.written.max_skew - constraint.counts_itself
