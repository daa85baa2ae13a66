"""Which nodes a pod selects, and whose taints it tolerates. Results are shared: do not alter them."""

import numpy as np

from berth.model.constraints import Toleration
from berth.model.node import Taint
from berth.model.selectors import NodeSelector, NodeTerm, Requirement
from berth.model.shape import Shape, digest, per_shape
from berth.placement.arrays import ABSENT, Column, Counts, Mask
from berth.placement.nodes import NodeTable
from berth.placement.time_limit import check_time, paced


def wanted_by(nodes: NodeTable, shape: Shape) -> Mask:
    """The nodes that meet a pod's `nodeSelector` and required node affinity."""
    required = shape.affinity.node_affinity.required

    def compute() -> Mask:
        mask = nodes.present.copy() if required is None else _matching_any(nodes, required)
        for key, value in paced(shape.node_selector.items()):
            mask &= nodes.label(key).among([value])
        return mask

    return nodes.memo(("wanted", wants_digest(shape)), compute)


@per_shape
def wants_digest(shape: Shape) -> bytes:
    """The same for shapes that want the same nodes."""
    return digest(shape.node_selector, shape.affinity.node_affinity.required)


def matching_selector(nodes: NodeTable, selector: NodeSelector) -> Mask:
    return nodes.memo(selector, lambda: _matching_any(nodes, selector))


def _matching_any(nodes: NodeTable, selector: NodeSelector) -> Mask:
    mask = np.zeros(nodes.size, dtype=bool)
    for term in selector.node_selector_terms:
        mask |= matching_term(nodes, term)
    return mask


def matching_term(nodes: NodeTable, term: NodeTerm) -> Mask:
    """An empty term matches nothing."""
    mask = nodes.present & bool(term.match_expressions or term.match_fields)
    for requirement in term.match_expressions:
        mask &= _meeting(nodes.label(requirement.key), requirement)
    for requirement in term.match_fields:  # the API server admits only metadata.name
        mask &= _meeting(nodes.column("name", lambda node: node.name), requirement)
    return mask


def _meeting(column: Column[str], requirement: Requirement) -> Mask:
    check_time()
    match requirement.operator:
        case "In":
            return column.among(requirement.values)
        case "NotIn":
            return ~column.among(requirement.values)
        case "Exists":
            return np.not_equal(column.codes, ABSENT)
    return column.where(requirement.accepts)


def is_pinned(shape: Shape) -> bool:
    """Whether its node affinity names its nodes, as that of a DaemonSet's pod does."""
    return named_nodes(shape) is not None


@per_shape
def named_nodes(shape: Shape) -> set[str] | None:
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
