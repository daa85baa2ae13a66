"""Every NoSchedule and NoExecute taint needs a toleration."""

from collections.abc import Iterable

from berth.model.constraints import Toleration
from berth.model.node import Taint
from berth.model.pod import Pod
from berth.placement.arrays import Counts, Mask
from berth.placement.nodes import NodeTable
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot


class Taints(Rule):
    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        yield Rejection("node(s) had untolerated taint(s)", barred(snapshot.nodes, pod.shape.tolerations))


def barred(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    return nodes.memo(
        ("barred", tolerations), lambda: untolerated(nodes, tolerations, ("NoSchedule", "NoExecute")) > 0
    )


def untolerated(nodes: NodeTable, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]) -> Counts:
    """How many of each node's taints with these effects are not tolerated."""

    def count(taints: tuple[Taint, ...] | None) -> int:
        return sum(
            taint.effect in effects and not any(each.tolerates(taint) for each in tolerations)
            for taint in taints or ()
        )

    return nodes.column("taints", lambda node: node.taints).measure(count)
