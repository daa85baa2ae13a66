"""How an order ends, and how a request tells of it."""

from collections.abc import Sequence

from berth.model.node import Node
from berth.model.node_group import NodeGroup
from berth.model.requests.order import Order
from berth.policy.requests.status import clock_time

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


def why_no_order(groups: Sequence[NodeGroup], now: float) -> str:
    if not groups:
        return "there is no node group to order from"
    limits = sorted(groups, key=lambda group: (not group.problem, now >= group.backed_off_until, group.name))
    return f"no node groups can take the rest ({_some([_limit(group, now) for group in limits])})"


def _limit(group: NodeGroup, now: float) -> str:
    if group.problem:
        return f"{group.name}: {group.problem}"
    if now < group.backed_off_until:
        return f"{group.name} is backed off until {clock_time(group.backed_off_until)}"
    return f"{group.name} has {group.size} of at most {group.largest} nodes"


def _some(parts: Sequence[str]) -> str:
    more = len(parts) - _MOST_NAMED
    return ", ".join(parts[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
