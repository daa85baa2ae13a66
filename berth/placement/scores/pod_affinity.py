"""Prefers domains by the weighted terms that link the pod with placed pods, in both directions."""

import numpy as np

from berth.model.pod import Pod
from berth.placement.arrays import Mask, Scores
from berth.placement.peers.carried import CarriedTerms
from berth.placement.peers.census import Census
from berth.placement.peers.domains import weighted_sums
from berth.placement.peers.terms import has_terms, terms_of
from berth.placement.rule import Score
from berth.placement.snapshot import Snapshot


class PreferredPeers(Score):
    weight = 2

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        links = snapshot.view(CarriedTerms).scoring.aimed_at(pod.shape)
        if has_terms(pod.shape):
            links += [
                (term, snapshot.view(Census).count(term.query, with_terminating=True))
                for term in terms_of(pod.shape).preferred
            ]
        if not links:
            return None
        sums = weighted_sums(snapshot.nodes, links)
        contenders = sums[feasible]
        lowest, highest = contenders.min(), contenders.max()
        return np.floor(100 * ((sums - lowest) / (highest - lowest))) if highest > lowest else None

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        return has_terms(pod.shape)
