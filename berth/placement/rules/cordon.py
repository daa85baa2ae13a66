"""A cordoned node takes only pods that tolerate the cordon."""

from collections.abc import Iterable

from berth.model.node import Taint
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


class Cordon(Rule):
    plugin = "NodeUnschedulable"

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not any(toleration.tolerates(_CORDON) for toleration in pod.shape.tolerations):
            nodes = snapshot.nodes
            cordoned = nodes.memo(
                "cordoned", lambda: nodes.column("cordon", lambda node: node.unschedulable).among([True])
            )
            yield Rejection("node(s) were unschedulable", cordoned)
