"""Anti-affinity holds both ways: a pod avoids the pods that it names, and the pods that name it."""

from collections.abc import Iterable

from berth.model.cures import RELEASED
from berth.model.kinds import NAMESPACES, NODES
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.peers.carried import CarriedTerms
from berth.placement.peers.census import Census
from berth.placement.peers.domains import weighted_sums
from berth.placement.peers.terms import terms_of
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot

_CURES = frozenset({NODES.name, NAMESPACES.name, RELEASED})


class PodAntiAffinity(Rule):
    plugin = "InterPodAffinity"
    cures = _CURES

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if pod.shape.repels:
            census = snapshot.view(Census)
            rivals = [
                (term, census.count(term.query, with_terminating=True))
                for term in terms_of(pod.shape).repelling
            ]
            occupied = weighted_sums(snapshot.nodes, rivals) > 0
            yield Rejection("node(s) didn't match pod anti-affinity rules", occupied, hopeless=False)

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return pod.shape.repels


class OthersAntiAffinity(Rule):
    """It couples nothing: every commit is checked against the arrival of a pod that repels."""

    plugin = "InterPodAffinity"
    cures = _CURES

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if rivals := snapshot.view(CarriedTerms).repelling.aimed_at(pod.shape):
            occupied = weighted_sums(snapshot.nodes, rivals) > 0
            yield Rejection(
                "node(s) didn't satisfy existing pods anti-affinity rules", occupied, hopeless=False
            )
