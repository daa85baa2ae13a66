"""An order for nodes, as the request's status stores it before any group is resized.

The format is public and versioned. docs/scale-up.md describes it.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, Self

from pydantic import ValidationError

from berth.model.base import Part
from berth.model.node import Node
from berth.model.quantity import Amounts
from berth.model.requests.request import DETAIL_PREFIX, PROVISIONED, Request

ORDER = f"{DETAIL_PREFIX}order"
_MOST_LABELS = 4
_SIZE_TOLERANCE = (0.6, 1.25)  # a group's annotations give capacity, and a kubelet keeps some of that back


class Line(Part):
    """The nodes that are ordered from one group."""

    group: str
    size: int
    target: int
    labels: dict[str, str] = {}
    allocatable: Amounts = {}
    """With `labels`, what its nodes are recognised by."""
    late: bool = False
    unused: int = 0

    @classmethod
    def of(cls, group: str, size: int, count: int, template: Node) -> Self:
        own = sorted(label for label in template.labels.items() if "kubernetes.io/" not in label[0])
        sizes = {name: template.allocatable.get(name, 0) for name in ("cpu", "memory")}
        return cls(
            group=group, size=size, target=size + count, labels=dict(own[:_MOST_LABELS]), allocatable=sizes
        )

    @property
    def count(self) -> int:
        return self.target - self.size

    def resembles(self, node: Node) -> bool:
        least, most = _SIZE_TOLERANCE
        return self.labels.items() <= node.labels.items() and all(
            least * amount <= node.allocatable.get(name, 0) <= most * amount
            for name, amount in self.allocatable.items()
        )


class Order(Part):
    version: Literal[1] = 1
    id: str
    state: Literal["open", "delivered", "withdrawn"] = "open"
    created: int
    deadline: int
    groups: tuple[Line, ...] = ()
    """Empty if an autoscaler chooses the nodes."""

    @property
    def count(self) -> int:
        return sum(line.count for line in self.groups)

    def resembles(self, node: Node) -> bool:
        return any(line.resembles(node) for line in self.groups)


def order_in(request: Request) -> Order | None:
    """None if there is no order, or none that this release can read."""
    return _parse(request.details[ORDER]) if ORDER in request.details else None


def pending_order(request: Request) -> Order | None:
    """The order of a request that has yet to be provisioned or to fail."""
    order = order_in(request)
    is_over = not order or request.ended_at or request.terminating or request.since(PROVISIONED)
    return None if is_over else order


def open_order(request: Request) -> Order | None:
    """The order whose nodes the request is waiting for."""
    order = pending_order(request)
    return order if order and order.state == "open" else None


def with_order(details: Mapping[str, str], order: Order | None) -> dict[str, str]:
    others = {key: value for key, value in details.items() if key != ORDER}
    return others | {ORDER: order.model_dump_json()} if order else others


@lru_cache(maxsize=1024)
def _parse(text: str) -> Order | None:
    try:
        return Order.model_validate_json(text)
    except ValidationError:
        return None
