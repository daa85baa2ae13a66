"""A pod that has no node yet and that a request or a gang must count. Its namespace's quota has done so."""

from collections.abc import Collection
from typing import Self

from berth.model.base import SlimModel
from berth.model.gangs.membership import Membership
from berth.model.gangs.orders import ticket_for
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.requests.consumer import names_request
from berth.model.requests.order import ORDER, order_in
from berth.model.requests.request import Request
from berth.model.shape import Shape, parse_shape

_KUEUE_MANAGED = "kueue.x-k8s.io/managed"


class UnboundPod(SlimModel):
    ticket: str
    requests: Amounts = {}
    priority: int = 0
    gated_shape: str = ""
    """Its shape as JSON, while it is gated."""
    gang: Membership | None = None
    """Only for a member that may wait apart from its gang: for its request, or as a gang of one."""

    @property
    def shape(self) -> Shape | None:
        return parse_shape(self.gated_shape) if self.gated_shape else None

    @property
    def is_placeholder(self) -> bool:
        return self.ticket.startswith("order/")

    @classmethod
    def of(cls, pod: Pod, *, schedulers: Collection[str], orders_for_gangs: bool) -> Self | None:
        shape = pod.shape
        if pod.node:
            return None
        member = shape.gang if pod.scheduler in schedulers and not pod.terminating else None
        apart = member if member and (names_request(shape.ticket) or member.size == 1) else None
        if shape.ticket:
            ticket = shape.ticket
        elif ORDER in shape.labels:  # a placeholder
            ticket = f"order/{pod.namespace}/{shape.labels[ORDER]}"
        elif orders_for_gangs and shape.gang:
            ticket = ticket_for(shape.gang.key)
        elif _KUEUE_MANAGED in shape.labels:  # it names its Workload only once that is admitted
            ticket = f"lone/{pod.namespace}/pod-{pod.name}"
        elif apart:
            ticket = ticket_for(apart.key)
        else:
            return None
        text = shape.text if pod.gated else ""
        return cls(
            ticket=ticket, requests=shape.requests, priority=shape.priority, gated_shape=text, gang=apart
        )


def unbound_tickets(request: Request) -> list[str]:
    """Those of its consumers, of its placeholders, and of the lone pod that its Workload is named after."""
    tickets = list(request.tickets)
    if order := order_in(request):
        tickets.append(f"order/{request.namespace}/{order.id}")
    if request.workload:
        tickets.append(f"lone/{request.namespace}/{request.workload.rpartition('-')[0]}")
    return tickets
