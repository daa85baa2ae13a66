"""Prefers nodes with fewer PreferNoSchedule taints that the pod does not tolerate."""

from berth.model.pod import Pod
from berth.placement.arrays import Counts, Mask, Scores
from berth.placement.nodes import NodeTable
from berth.placement.rule import Score
from berth.placement.scores.scaling import share_of_best
from berth.placement.snapshot import Snapshot
from berth.placement.tolerating import untolerated

_SOFT = ("PreferNoSchedule",)


class SoftTaints(Score):
    weight = 3

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        nodes, tolerations = snapshot.nodes, pod.shape.tolerations
        if not nodes.memo("softly tainted", lambda: _any_soft_taint(nodes)):
            return None
        counts: Counts = nodes.memo(
            ("soft taints", tolerations), lambda: untolerated(nodes, tolerations, _SOFT)
        )
        shares = share_of_best(counts, feasible)
        return None if shares is None else 100 - shares


def _any_soft_taint(nodes: NodeTable) -> bool:
    return bool(untolerated(nodes, (), _SOFT).any())
