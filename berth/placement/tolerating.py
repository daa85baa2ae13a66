"""Which nodes' taints a pod tolerates."""

from berth.model.constraints import Toleration
from berth.model.node import Taint
from berth.placement.arrays import Counts, Mask
from berth.placement.nodes import NodeTable
from berth.placement.time_limit import paced


def barred(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Mask:
    return nodes.memo(
        ("barred", tolerations), lambda: untolerated(nodes, tolerations, ("NoSchedule", "NoExecute")) > 0
    )


def untolerated(nodes: NodeTable, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]) -> Counts:
    """How many of each node's taints with these effects are not tolerated."""

    def count(taints: tuple[Taint, ...] | None) -> int:
        return sum(
            taint.effect in effects and not any(each.tolerates(taint) for each in tolerations)
            for taint in paced(taints or ())
        )

    return nodes.column("taints", lambda node: node.taints).measure(count)
