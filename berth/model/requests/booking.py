"""A booking: a slot for each pod of a request that has yet to come, or to be replaced."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from berth.model.hold import NOTHING, Hold, HoldState, hold_for
from berth.model.pod import Pod
from berth.model.requests.request import Request
from berth.model.shape import Shape

OPEN = "slot/"
"""Starts the id of the hold of a slot that a consumer can still take."""
SPENT = "spent/"
"""Starts the id of the hold on what a slot has given up, until the request's status records that."""


class PodSet(NamedTuple):
    shape: Shape
    size: int
    topology: str = ""
    """The node label that all its pods must agree on."""
    domain: str | None = None
    """That label's value, once it is chosen."""
    group: str = ""
    """Sets of one group, and with one `topology` or `preferred` label, share their domains."""
    preferred: str = ""
    """The node label of which its pods should see as few values as they can."""


class Kept(NamedTuple):
    """What is known of the pod for whose replacement a slot is kept."""

    since: int
    """When it left, in milliseconds."""
    job: str
    """Its controller, as in `Shape.job`."""
    fate: str
    """`failed` (or deleted), `succeeded`, or `unknown` if it left while no ledger was watching."""


class Seat(NamedTuple):
    """The room of a bound consumer that has a job. It becomes a kept slot when the pod leaves."""

    set: int
    node: str
    job: str
    amounts: tuple[tuple[str, str], ...]
    """Empty if they are those of its set."""
    tag: str = ""
    """The end of the pod's UID."""


class Slot(NamedTuple):
    name: str
    """Never used twice within a request and an epoch."""
    set: int
    node: str = ""
    """Empty while the slot has no room."""
    takes: Mapping[str, Any] = NOTHING
    kept: Kept | None = None

    def without_room(self) -> "Slot":
        return self._replace(node="", takes=NOTHING)


class Run(NamedTuple):
    """Slots that differ only in their names."""

    set: int
    node: str
    takes: str
    """As JSON, or empty."""
    names: Sequence[str | int]
    """A record has none, so its slots have consecutive numbers."""
    kept: Kept | None = None


class Booking(NamedTuple):
    revision: int = 0
    """Rises with every change to the slots, and never falls, even when the booking is given up."""
    sets: tuple[PodSet, ...] = ()
    """Empty while there is no booking."""
    slots: tuple[Slot, ...] = ()
    """Those that no bound pod has used."""
    arrived: frozenset[str] = frozenset()
    """The ends of the UIDs of the bound consumers, which must not use a second slot after a rebuild."""
    has_pods: bool = False
    """Whether any of the request's pods is bound or being bound. Those of an earlier namesake are not its."""
    is_over: bool = False
    """Whether the request is known to have ended, which its cached copy may have yet to show."""
    running: tuple[Seat, ...] = ()
    vacant: tuple[tuple[Seat, Kept], ...] = ()
    """The kept slots as a record has them. Only the ledger has those among `slots` too."""
    unrecorded_since: float = 0
    """When a pod first came or went that the status does not show."""
    owes: bool = False
    """Whether any room waits for the status to be written."""
    jobs: frozenset[str] = frozenset()
    """The Jobs whose pods have come, and "" for all other controllers. Empty under a Workload."""

    @property
    def size(self) -> int:
        return sum(each.size for each in self.sets)

    @property
    def unused(self) -> list[Slot]:
        return [slot for slot in self.slots if not slot.kept]

    @property
    def kept(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.kept]

    @property
    def roomless(self) -> list[Slot]:
        return [slot for slot in self.slots if not slot.node]


def empty_slots(sets: tuple[PodSet, ...], revision: int) -> tuple[Slot, ...]:
    """A slot with no room for every pod."""
    indices = (index for index, pod_set in enumerate(sets) for _ in range(pod_set.size))
    return tuple(Slot(slot_name(revision, number), index) for number, index in enumerate(indices))


def slot_name(revision: int, number: int) -> str:
    return f"{revision}.{number}"


def slot_id(uid: str, name: str) -> str:
    return f"{OPEN}{uid}/{name}"


def request_of(hold_id: str) -> str:
    """The UID of the request that a slot, or room kept for a slot, belongs to."""
    return hold_id.rsplit("/", 2)[-2]


def stand_in(request: Request, shape: Shape, name: str) -> Pod:
    """The pod to come. It bears the request's name and age."""
    return Pod(uid=slot_id(request.uid, name), name=request.name, shape=shape, created=request.created)


def slot_hold(request: Request, shape: Shape, slot: Slot) -> Hold:
    hold = hold_for(stand_in(request, shape, slot.name), slot.node, HoldState.SLOT)
    return hold._replace(takes=slot.takes, kept=bool(slot.kept))
