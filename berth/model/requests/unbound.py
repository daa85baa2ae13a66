"""A pod that a request stands for and that has no node yet. Its namespace's quota counts it already."""

from typing import Self

from berth.model.base import SlimModel
from berth.model.gangs.orders import ticket_for
from berth.model.pod import Pod
from berth.model.quantity import Amounts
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

    @property
    def shape(self) -> Shape | None:
        return parse_shape(self.gated_shape) if self.gated_shape else None

    @property
    def is_placeholder(self) -> bool:
        return self.ticket.startswith("order/")

    @classmethod
    def of(cls, pod: Pod, *, orders_for_gangs: bool = False) -> Self | None:
        shape = pod.shape
        if pod.node:
            return None
        if shape.ticket:
            ticket = shape.ticket
        elif ORDER in shape.labels:  # a placeholder
            ticket = f"order/{pod.namespace}/{shape.labels[ORDER]}"
        elif orders_for_gangs and shape.gang:
            ticket = ticket_for(shape.gang.key)
        elif _KUEUE_MANAGED in shape.labels:  # it names its Workload only once that is admitted
            ticket = f"lone/{pod.namespace}/pod-{pod.name}"
        else:
            return None
        text = shape.text if pod.gated else ""
        return cls(ticket=ticket, requests=shape.requests, priority=shape.priority, gated_shape=text)


def unbound_tickets(request: Request) -> list[str]:
    """Those of its consumers, of its placeholders, and of the lone pod that its Workload is named after."""
    tickets = list(request.tickets)
    if order := order_in(request):
        tickets.append(f"order/{request.namespace}/{order.id}")
    if request.workload:
        tickets.append(f"lone/{request.namespace}/{request.workload.rpartition('-')[0]}")
    return tickets
