"""A pod goes only where its `nodeSelector` and required node affinity allow."""

from collections.abc import Iterable

from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.matching import wanted_by
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot


class NodeAffinity(Rule):
    plugin = "NodeAffinity"

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        yield Rejection(
            "node(s) didn't match Pod's node affinity/selector", ~wanted_by(snapshot.nodes, pod.shape)
        )
