"""Where the rules between pods would still fail with each node's own victims gone: victims never span nodes.

It rules out, as arrays, what would otherwise take a judgement for each node. It never rules out too much.
"""

from collections.abc import Sequence

import numpy as np

from berth.model.hold import Hold
from berth.model.kinds import NAMESPACES
from berth.model.shape import Shape
from berth.placement.arrays import Counts, Mask
from berth.placement.peers.carried import CarriedTerms
from berth.placement.peers.census import Census
from berth.placement.peers.domains import domains_of
from berth.placement.peers.query import Query
from berth.placement.peers.spreading import ground_of, hard_constraints, peers_by_domain
from berth.placement.peers.terms import terms_of
from berth.placement.rule import Rule
from berth.placement.rules.pod_anti_affinity import OthersAntiAffinity, PodAntiAffinity
from berth.placement.rules.topology_spread import TopologySpread, most_peers
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced


class Reach:
    def __init__(self, snapshot: Snapshot, shape: Shape, evictable: Sequence[Hold]) -> None:
        self._snapshot, self._shape, self._evictable = snapshot, shape, evictable

    def deserted(self) -> Mask:
        """The nodes that would be left without a pod that its required affinity asks for."""
        nodes, terms = self._snapshot.nodes, terms_of(self._shape)
        deserted = np.zeros(nodes.size, dtype=bool)
        if not terms.attracting:
            return deserted
        companions = self._snapshot.view(Census).count(terms.companions, with_terminating=True).counts()
        gone, alone = self._matching(terms.companions), ~deserted
        for term in terms.attracting:
            domains = domains_of(nodes, term.topology_key)
            deserted |= domains.sums(companions) <= gone
            alone &= companions[domains.labelled].sum() <= gone
        may_be_first = terms.companions.matches(self._shape, self._snapshot.objects(NAMESPACES))
        return deserted & ~(alone & may_be_first)

    def still_failing(self, rule: Rule) -> Mask:
        snapshot, shape, nodes = self._snapshot, self._shape, self._snapshot.nodes
        failing = np.zeros(nodes.size, dtype=bool)
        match rule:
            case PodAntiAffinity():
                for term in terms_of(shape).repelling:
                    rivals = snapshot.view(Census).count(term.query, with_terminating=True).counts()
                    failing |= domains_of(nodes, term.topology_key).sums(rivals) > self._matching(term.query)
            case OthersAntiAffinity():
                for term, tally in paced(snapshot.view(CarriedTerms).repelling.aimed_at(shape)):
                    rivals = tally.counts()
                    failing |= domains_of(nodes, term.topology_key).sums(rivals) > rivals
            case TopologySpread():
                for constraint in hard_constraints(shape):
                    ground = ground_of(nodes, shape, constraint)
                    peers = peers_by_domain(snapshot, constraint, ground)
                    left = peers - self._matching(constraint.peers)
                    failing |= left > most_peers(constraint, ground, peers)
        return failing

    def _matching(self, query: Query) -> Counts:
        """How many evictable pods on each node match."""
        nodes, namespaces = self._snapshot.nodes, self._snapshot.objects(NAMESPACES)
        shapes = {hold.pod.shape.key: hold.pod.shape for hold in self._evictable}
        keys = {key for key, shape in paced(shapes.items()) if query.matches(shape, namespaces)}
        rows = [nodes.row_of[hold.node] for hold in self._evictable if hold.pod.shape.key in keys]
        return np.bincount(np.array(rows, dtype=np.int64), minlength=nodes.size)
