"""Prefers nodes by the weights of the preferred node affinity terms that they match."""

import numpy as np

from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.arrays import Counts, Mask, Scores
from berth.placement.matching import matching_term
from berth.placement.per_shape import digest, per_shape
from berth.placement.rule import Score
from berth.placement.scores.scaling import share_of_best
from berth.placement.snapshot import Snapshot


class PreferredNodes(Score):
    weight = 2

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        nodes, preferred = snapshot.nodes, pod.shape.affinity.node_affinity.preferred
        if not preferred:
            return None

        def weights() -> Counts:
            sums = np.zeros(nodes.size, dtype=np.int64)
            for each in preferred:
                sums += each.weight * matching_term(nodes, each.preference)
            return sums

        return share_of_best(nodes.memo(("preferred", _preferences_digest(pod.shape)), weights), feasible)


@per_shape
def _preferences_digest(shape: Shape) -> bytes:
    return digest(shape.affinity.node_affinity.preferred)
