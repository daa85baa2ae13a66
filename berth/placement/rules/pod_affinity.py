"""A pod joins the domains of a pod that matches all its affinity terms, unless it is the first such pod."""

from collections.abc import Iterable

from berth.model.cures import PLACED, RELEASED
from berth.model.kinds import NAMESPACES, NODES
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.peers.census import Census
from berth.placement.peers.domains import domains_of
from berth.placement.peers.terms import terms_of
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

NO_COMPANION = "node(s) didn't match pod affinity rules"


class PodAffinity(Rule):
    plugin = "InterPodAffinity"
    # A release helps too: once its last peer has left, a pod is the first of its group again.
    cures = frozenset({NODES.name, NAMESPACES.name, PLACED, RELEASED})

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not self.couples(snapshot, pod):
            return
        terms = terms_of(pod.shape)
        companions = snapshot.view(Census).count(terms.companions, with_terminating=True).counts()
        topologies = [domains_of(snapshot.nodes, term.topology_key) for term in paced(terms.attracting)]
        allowed = [domains.sums(companions) > 0 for domains in topologies]
        alone = not any(mask.any() for mask in allowed)
        if alone and terms.companions.matches(pod.shape, snapshot.objects(NAMESPACES)):
            allowed = [domains.labelled for domains in topologies]
        passing = allowed[0]
        for mask in allowed[1:]:
            passing = passing & mask
        yield Rejection(NO_COMPANION, ~passing)

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.affinity.pod_affinity.required)
