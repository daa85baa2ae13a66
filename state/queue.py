"""Work queues, shared by all replicas: by priority, then age. An item has one owner at a time.

Parking cannot miss a wake-up. It names the log position that the refusal rests on, and the script that parks
compares it with the position of each cure's last change.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from state.store import Store, milliseconds, present


class Queue(NamedTuple):
    name: str
    patience: float = 0
    """For how many seconds its work gives way to Bindings."""


POD_QUEUE = Queue("pods")
PREEMPTION_QUEUE = Queue("preemptions")
REQUEST_QUEUE = Queue("requests")
ORDER_QUEUE = Queue("orders")
REFUSAL_QUEUE = Queue("refusals", patience=1)
PERMIT_QUEUE = Queue("permits")
MIGRATION_QUEUE = Queue("migrations")
VM_PROBLEM_QUEUE = Queue("vm-problems")
EVENT_QUEUE = Queue("events", patience=30)
ALLOCATION_QUEUE = Queue("allocations")
DEALLOCATION_QUEUE = Queue("deallocations")
CONTEXT_QUEUE = Queue("contexts")
SHADOW_QUEUE = Queue("shadow")

QUEUES = [queue for queue in list(globals().values()) if isinstance(queue, Queue)]


class Offer(NamedTuple):
    id: str
    body: str
    digest: str = ""
    """An item that is already queued gets the new body, and is woken only if this differs."""
    priority: int = 0
    age: int = 0


class Item(NamedTuple):
    id: str
    body: str
    tokens: Mapping[str, int]
    """Relist tokens: for each kind that it may refer to, the lists begun when its event arrived."""
    misses: int = 0
    backoff_ends: float = 0


class Park(NamedTuple):
    group: str
    """Shared by items that are sure to get the same verdict."""
    cures: frozenset[str]
    position: int
    gist: str = ""
    """The refusal in outline, for a review to compare. With none, any cure wakes the group."""


class Backoff(NamedTuple):
    initial: float
    longest: float


class Outcome(NamedTuple):
    """What becomes of a taken item: with only an id, it is done. The first timer or cure wakes it."""

    id: str
    again: bool = False
    park: Park | None = None
    backoff: Backoff | None = None
    """Doubles the item's delay. An outcome without one, other than `again`, forgets the delay."""
    wake_at: float | None = None
    priority: int | None = None
    """Its place in line from now on."""


_DONE = Outcome("")[1:]


class Group(NamedTuple):
    name: str
    gist: str
    first: Item


class Batch(NamedTuple):
    owner: str
    now: float
    """Redis's time, in seconds."""
    items: list[Item]
    stirred: list[Group]


def offer(
    store: Store,
    queue: Queue,
    offers: Iterable[Offer] = (),
    *,
    woken: Sequence[str] = (),
    withdrawn: Sequence[str] = (),
) -> None:
    listed = [each._asdict() | {"quiet": queue.patience > 0} for each in offers]
    if listed or woken or withdrawn:
        store.run("offer", queue=queue.name, offers=listed, woken=woken, withdrawn=withdrawn)


def take(store: Store, queue: Queue, limit: int, lease: float, *, review: bool = False) -> Batch:
    """Leases the first items. With `review`, gives stirred groups instead if there are any."""
    owner = secrets.token_hex(8)
    result = store.run(
        "take",
        queue=queue.name,
        owner=owner,
        limit=limit,
        lease_ms=milliseconds(lease),
        patience=milliseconds(queue.patience),
        review=review,
    )
    groups = [Group(each["name"], each["gist"], _item(each["first"])) for each in result["groups"]]
    return Batch(owner, result["now"] / 1000, [_item(each) for each in result["items"]], groups)


def settle(
    store: Store,
    queue: Queue,
    owner: str,
    outcomes: Sequence[Outcome],
    *,
    taken_at: float | None = None,
    counts: Mapping[str, int] | None = None,
) -> None:
    """`taken_at` and `counts` are for the metrics. A count of `writes_unknown` also delays `fence.leave`."""
    if outcomes:
        store.run(
            "settle",
            queue=queue.name,
            owner=owner,
            outcomes=[_outcome(each) for each in outcomes],
            taken_at=taken_at and milliseconds(taken_at),
            counts=counts,
        )


def review(store: Store, queue: Queue, findings: Mapping[str, int | Park], pause: float = 0) -> None:
    """For each group, wakes that many members or parks it anew. No review follows for `pause` seconds."""
    listed = [
        {"group": group, "park": _park(found)} if isinstance(found, Park) else {"group": group, "wake": found}
        for group, found in findings.items()
    ]
    store.run("review", queue=queue.name, findings=listed, pause_ms=milliseconds(pause))


def _item(fields: dict[str, Any]) -> Item:
    item = Item(fields["id"], fields["body"], fields.get("tokens") or {})
    if backoff := fields.get("backoff"):
        return item._replace(misses=int(backoff["misses"]), backoff_ends=backoff["due"] / 1000)
    return item


def _park(park: Park) -> dict[str, object]:
    return park._asdict() | {"cures": sorted(park.cures)}


def _outcome(outcome: Outcome) -> dict[str, object]:
    if outcome[1:] == _DONE:
        return {"id": outcome.id}
    backoff = outcome.backoff
    return present(
        id=outcome.id,
        again=outcome.again or None,
        priority=outcome.priority,
        park=outcome.park and _park(outcome.park),
        backoff=backoff and {name: milliseconds(value) for name, value in backoff._asdict().items()},
        wake_at=None if outcome.wake_at is None else milliseconds(outcome.wake_at),
    )
