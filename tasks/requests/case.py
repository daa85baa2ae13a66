"""One request, and what an attempt has found out about it so far."""

from dataclasses import dataclass, field

from berth.model.hold import Hold
from berth.model.requests.booking import Booking
from berth.model.requests.order import Order
from berth.model.requests.request import Request
from berth.policy.requests.status import FOUND
from berth.policy.requests.terms import Terms
from berth.policy.requests.verdict import Obstacle, Standing
from state.queue import Item, Park


@dataclass
class Case:
    item: Item
    request: Request
    terms: Terms
    booking: Booking = field(default_factory=Booking)
    """Read after the request, so that no status is written from an older booking than the one it replaces."""
    priority: int | None = None
    obstacle: Obstacle | None = None
    reason: str = FOUND
    park: Park | None = None
    wake_at: float = float("inf")
    keep: list[Hold] = field(default_factory=list)
    """The freed room to keep for it."""
    keep_until: float = 0
    order: Order | None = None
    """Its order for nodes, if that is new or has changed."""

    @property
    def standing(self) -> Standing:
        return Standing(self.request, self.terms, self.booking, self.obstacle, self.reason)
