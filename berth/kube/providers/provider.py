"""What every provider does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from berth.kube.api import Api, Json
from berth.kube.watch import NotServed, list_objects
from berth.model.node_group import NodeGroup
from berth.model.requests.booking import PodSet, Slot
from berth.model.requests.order import Order
from berth.model.requests.request import Request
from berth.model.resource import Resource
from berth.policy.scale_up.journal import Receipt
from berth.settings import Settings

DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets", True)

Booked = Sequence[tuple[Request, Mapping[str, bool]]]
"""Each request that has slots, their nodes, and whether each of those can take one more pod."""
Retire = Callable[[int, Sequence[str], int], list[str]]
"""`retire(since, nodes, most)` picks idle nodes that came after `since`, and keeps new work off them."""


class Demand(NamedTuple):
    request: Request
    order: Order
    sets: tuple[PodSet, ...]
    roomless: Sequence[Slot]

    @property
    def receipt(self) -> Receipt:
        return Receipt(self.request.namespace, self.request.name, self.request.uid, self.order.id)


class Provider(ABC):
    """Make one for each attempt: it reads once, and fences its writes by what it read.

    Every method is safe to repeat, also beside another's, and raises `ApiError` for what it could not do.
    """

    resizes: ClassVar[bool] = False
    """Whether it adds and removes nodes itself."""

    def __init__(self, settings: Settings, api: Api, now: float) -> None:
        self.settings = settings
        self.api = api
        self.now = now

    @abstractmethod
    def groups(self) -> list[NodeGroup] | None:
        """What can be ordered from. None if someone else chooses the nodes."""

    def problem(self) -> str:
        """Why it orders nothing at all, until its settings are changed."""
        return ""

    @abstractmethod
    def receipts(self, namespace: str = "") -> set[Receipt]:
        """The orders that it has acted on and not closed: of one namespace, or of all.

        Ask this before anything else about an order.
        """

    @abstractmethod
    def is_placed(self, demand: Demand) -> bool: ...

    def all_nodes(self) -> dict[str, list[str]]:
        """The names of each group's nodes. Nothing while any are yet to come, or if it cannot tell."""
        return {}

    @abstractmethod
    def place(self, demand: Demand) -> Order | None:
        """Carries the order out. If it cannot as written, gives what the status must say first."""

    @abstractmethod
    def close(self, receipt: Receipt, order: Order | None, retire: Retire) -> None:
        """Takes back what the order did not use: all of it, unless it was delivered."""

    @abstractmethod
    def needing_upkeep(self, booked: Booked) -> set[str]:
        """Names the parts, such as groups, that need upkeep. It writes nothing."""

    @abstractmethod
    def maintain(self, part: str, booked: Booked) -> float | None:
        """Does one part's upkeep, and says when to go on with it."""


def list_all(api: Api, resource: Resource, label_selector: str = "", namespace: str = "") -> list[Json]:
    """Nothing if the cluster has no such kind."""
    try:
        return list(list_objects(api, resource, "", label_selector, namespace))
    except NotServed:
        return []
