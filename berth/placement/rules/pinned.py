"""A pod whose node affinity names its nodes, as a DaemonSet's does, is judged on those nodes alone."""

from collections.abc import Iterable

import numpy as np

from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.arrays import Mask
from berth.placement.per_shape import per_shape
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot


class Pinned(Rule):
    plugin = "NodeAffinity"

    def objection(self, snapshot: Snapshot, pod: Pod) -> str:
        names = _named_nodes(pod.shape)
        return "pod affinity terms conflict" if names is not None and not names else ""

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if names := _named_nodes(pod.shape):
            row_of = snapshot.nodes.row_of
            others = np.ones(snapshot.nodes.size, dtype=bool)
            others[[row_of[name] for name in names if name in row_of]] = False
            yield Rejection("node(s) didn't satisfy plugin(s) [NodeAffinity]", others)


def is_pinned(shape: Shape) -> bool:
    return _named_nodes(shape) is not None


@per_shape
def _named_nodes(shape: Shape) -> set[str] | None:
    """None unless every term names nodes."""
    required = shape.affinity.node_affinity.required
    if required is None or not required.node_selector_terms:
        return None
    names: set[str] = set()
    for term in required.node_selector_terms:
        lists = [set(each.values) for each in term.match_fields if each.operator == "In"]
        if not lists:
            return None
        names |= set.intersection(*lists)
    return names
