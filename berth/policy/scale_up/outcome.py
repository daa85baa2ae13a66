"""How an order ends, and how a request tells of it."""

from collections.abc import Mapping, Sequence

from berth.model.node import Node
from berth.model.node_group import NodeGroup
from berth.model.requests.order import Order
from berth.model.shape import Shape
from berth.model.taints import untolerated_taint
from berth.policy.requests.status import clock_time
from berth.policy.scale_up.templates import Template

SCALED_UP = "CapacityIsProvisioned"
_MOST_NAMED = 3


def withdrawn(order: Order) -> Order:
    return order.model_copy(update={"state": "withdrawn"})


def timed_out(order: Order, arrived: Sequence[Node]) -> Order:
    """Blames the groups whose nodes are missing or, if all came and did not do, every one."""
    late = [
        sum(node.ready and line.resembles(node) for node in arrived) < line.count for line in order.groups
    ]
    lines = (
        line.model_copy(update={"late": is_late or not any(late)})
        for line, is_late in zip(order.groups, late, strict=True)
    )
    return withdrawn(order).model_copy(update={"groups": tuple(lines)})


def next_try(order: Order, now: float, backoff: float) -> float:
    """When a withdrawn order may be followed by another.

    An autoscaler that was late has no group to back off, so the request rests instead. Otherwise one that can
    never be met would hold the free room for as long as it lives.
    """
    return order.deadline + backoff if not order.groups and now >= order.deadline else now


def delivered(order: Order, used: Sequence[Node]) -> Order:
    """`used` are the new nodes in the booking: fewer than were ordered, if room was freed meanwhile."""
    surplus, lines = order.count - len(used), []
    for line in order.groups:
        unused = max(min(surplus, line.count - sum(map(line.resembles, used))), 0)
        lines.append(line.model_copy(update={"unused": unused}))
        surplus -= unused
    return order.model_copy(update={"state": "delivered", "groups": tuple(lines)})


def progress(order: Order) -> str:
    if order.state == "withdrawn":
        late = [line.group for line in order.groups if line.late]
        cause = f"the order from {_some(late)} did not come in time" if late else "the order is off"
        return f"{cause}, so it is being taken back"
    lines = [f"{line.count} node{'' if line.count == 1 else 's'} from {line.group}" for line in order.groups]
    return f"Waiting until {clock_time(order.deadline)} for {_some(lines) or 'the autoscaler to add nodes'}"


def why_no_order(
    groups: Sequence[NodeGroup], templates: Mapping[str, Template], shapes: Sequence[Shape], now: float
) -> str:
    """`shapes` are those of the pods that lack room."""
    if not groups:
        return "there is no node group to order from"
    limits = sorted(_limit(group, templates.get(group.name), shapes, now) for group in groups)
    return f"no node groups can take the rest ({_some([text for _, text in limits])})"


def _limit(
    group: NodeGroup, template: Template | None, shapes: Sequence[Shape], now: float
) -> tuple[int, str]:
    """With a rank, by which what someone can mend comes first."""
    if group.problem:
        return 0, f"{group.name}: {group.problem}"
    if now < group.backed_off_until:
        return 1, f"{group.name} is backed off until {clock_time(group.backed_off_until)}"
    for shape in shapes if group.room(now) else ():
        if template and (taint := untolerated_taint(template.node.taints, shape.tolerations)):
            spelled = f"{taint.key}={taint.value}".removesuffix("=")
            rank = 2 if template.copies(shape) else 4
            return rank, f"{group.name} has the untolerated taint {spelled}:{taint.effect}"
    return 3, f"{group.name} has {group.size} of at most {group.largest} nodes"


def _some(parts: Sequence[str]) -> str:
    more = len(parts) - _MOST_NAMED
    return ", ".join(parts[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
