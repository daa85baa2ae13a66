"""Work queues, shared by all replicas: by priority, then age. An item has one owner at a time.

Parking cannot miss a wake-up. It names the log position that the refusal rests on, and the script that parks
compares it with the position of each cure's last change.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from berth.model.waiter import Wants
from berth.settings import Lane
from state.store import Store, milliseconds, present


class Queue(NamedTuple):
    """A queue as one lane sees it. `lib/queue.lua` knows the same home lanes."""

    name: str
    lane: Lane = Lane.WRITE
    deferral: float = 0
    """For how many seconds its work gives way to Bindings."""
    is_home: bool = True
    """Whether items begin in this lane, and come back to it unless an outcome names another."""

    @property
    def bell(self) -> str:
        return self.name if self.is_home else f"{self.name}.{self.lane}"

    def in_lane(self, lane: Lane) -> "Queue":
        return self._replace(lane=lane, is_home=False)


POD_QUEUE = Queue("pods", Lane.DECIDE)
SLOW_POD_QUEUE = POD_QUEUE.in_lane(Lane.SEARCH)
BINDING_QUEUE = POD_QUEUE.in_lane(Lane.WRITE)
PREEMPTION_QUEUE = Queue("preemptions")
REQUEST_QUEUE = Queue("requests", Lane.DECIDE)
SLOW_REQUEST_QUEUE = REQUEST_QUEUE.in_lane(Lane.SEARCH)
REQUEST_WRITE_QUEUE = REQUEST_QUEUE.in_lane(Lane.WRITE)
GANG_QUEUE = Queue("gangs", Lane.DECIDE)
SLOW_GANG_QUEUE = GANG_QUEUE.in_lane(Lane.SEARCH)
ORDER_QUEUE = Queue("orders")
GANG_ORDER_QUEUE = Queue("gang-orders")
REFUSAL_QUEUE = Queue("refusals", deferral=1)
PERMIT_QUEUE = Queue("permits")
MIGRATION_QUEUE = Queue("migrations", Lane.SEARCH)
MIGRATION_LIST_QUEUE = MIGRATION_QUEUE.in_lane(Lane.WRITE)
MIGRATION_WRITE_QUEUE = Queue("migration-writes")
VM_PROBLEM_QUEUE = Queue("vm-problems")
EVENT_QUEUE = Queue("events", deferral=30)
POD_GROUP_QUEUE = Queue("podgroups", deferral=30)
ADMISSION_QUEUE = Queue("admissions", deferral=1)
ALLOCATION_QUEUE = Queue("allocations")
DEALLOCATION_QUEUE = Queue("deallocations")
CONTEXT_QUEUE = Queue("contexts")
SHADOW_QUEUE = Queue("shadow", Lane.SEARCH)

_ALL = [queue for queue in list(globals().values()) if isinstance(queue, Queue)]
QUEUES = [queue for queue in _ALL if queue.is_home]
QUEUE_LANES = [
    {
        "name": queue.name,
        "lanes": [each.lane for each in _ALL if each.name == queue.name],
        "deferral": milliseconds(queue.deferral),
    }
    for queue in QUEUES
]
"""For the scripts that look at all queues."""


EVERYONE = 2**31
"""As a review's finding, it wakes the whole group."""
_ENTRY_DIGITS = 28


class Offer(NamedTuple):
    id: str
    body: str
    digest: str = ""
    """An item that is already queued gets the new body, and is woken only if this differs."""
    priority: int = 0
    age: int = 0
    tenant: str = ""
    """The namespace whose turn or share it uses."""


class Item(NamedTuple):
    id: str
    body: str
    tokens: Mapping[str, int]
    """Relist tokens: for each kind that it may refer to, the lists begun when its event arrived."""
    misses: int = 0
    backoff_ends: float = 0
    tenant: str = ""
    note: str = ""
    """What the last outcome left for this lane."""
    rank: str = ""

    @property
    def arrived(self) -> float:
        """When it joined the queue, by Redis's clock."""
        return int(self.rank[20:33]) / 1000


class Park(NamedTuple):
    group: str
    """Shared by items that are sure to get the same verdict."""
    cures: frozenset[str]
    position: int
    gist: str = ""
    """The refusal in outline, for a review to compare. With none, any cure wakes the group."""
    wants: Wants | None = None
    """For a group that waits in line for room."""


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
    age: int | None = None
    """With the priority, its place in line from now on."""
    lane: Lane | None = None
    """Where it goes on: at once, unless it is to rest first. By default, in its queue's home lane."""
    note: str | None = None
    meanwhile: Park | None = None
    """While the next lane has it, it is parked too. A review that wakes it takes it from that lane."""
    owner: str | None = None
    """For settling several batches at once."""
    gang: str | None = None
    """The key of the gang with which the pod is to wait."""


_ALL_BUT_THE_ID = itemgetter(slice(1, None))


class Group(NamedTuple):
    name: str
    gist: str
    first: Item
    size: int = 1


class Batch(NamedTuple):
    owner: str
    now: float
    """Redis's time, in seconds."""
    items: list[Item]
    to_review: list[Group]
    lane: Lane = Lane.DECIDE
    more: bool = False
    """Whether active items are left."""
    is_behind: bool = False
    """Whether something ahead of it in line is still to be decided."""
    has_room_to_offer: bool = False


class Share(NamedTuple):
    """Limits how many items of one tenant the taker has at a time."""

    most: int
    busy: Mapping[str, int]


class Finding(Enum):
    TOO_SLOW = auto()
    """The group is to be reviewed in the search lane."""


def offer(
    store: Store,
    queue: Queue,
    offers: Iterable[Offer] = (),
    *,
    woken: Sequence[str] = (),
    withdrawn: Sequence[str] = (),
) -> None:
    listed = [each._asdict() | {"quiet": queue.deferral > 0} for each in offers]
    if listed or woken or withdrawn:
        store.run("offer", queue=queue.name, offers=listed, woken=woken, withdrawn=withdrawn)


def take(
    store: Store, queue: Queue, limit: int, lease: float, *, review: bool = False, share: Share | None = None
) -> Batch:
    """Leases the first items, in the search lane of one tenant. With `review`, any groups that are due."""
    owner = secrets.token_hex(8)
    result = store.run(
        "take",
        queue=queue.name,
        lane=queue.lane,
        owner=owner,
        limit=limit,
        lease_ms=milliseconds(lease),
        deferral=milliseconds(queue.deferral),
        review=review,
        tenants=1 if queue.lane is Lane.SEARCH else None,
        share=share and share.most,
        busy=share and share.busy,
    )
    shapes = dict(result["shapes"])
    groups = [group_from(each, shapes) for each in result["groups"]]
    items = [_item(each, shapes) for each in result["items"]]
    flags = (bool(result.get(name)) for name in ("more", "is_behind", "has_room_to_offer"))
    return Batch(owner, result["now"] / 1000, items, groups, queue.lane, *flags)


def bodies(store: Store, queue: Queue) -> list[str]:
    """Of all the items of a short queue."""
    return list(map(str, store.redis.hvals(store.key(f"queue:{queue.name}:bodies"))))


def renew(store: Store, batches: Iterable[tuple[Queue, Batch]], lease: float) -> None:
    listed = [
        {
            "queue": queue.name,
            "lane": queue.lane,
            "owner": batch.owner,
            "ids": [each.id for each in batch.items],
        }
        for queue, batch in batches
    ]
    store.run("renew", batches=listed, lease_ms=milliseconds(lease))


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
            lane=queue.lane,
            owner=owner,
            outcomes=[_outcome(list(run)) for _, run in groupby(outcomes, _ALL_BUT_THE_ID)],
            taken_at=taken_at and milliseconds(taken_at),
            counts=counts,
        )


def review(
    store: Store, queue: Queue, findings: Mapping[str, int | Park | Finding], pause: float | None = 0
) -> None:
    """For each group, wakes that many members or parks it anew. No review follows for `pause` seconds."""
    while True:
        listed = [{"group": group} | _finding(found) for group, found in findings.items()]
        result = store.run(
            "review",
            queue=queue.name,
            lane=queue.lane,
            findings=listed,
            pause_ms=None if pause is None else milliseconds(pause),
        )
        if not (findings := dict(result["unwoken"])):
            return


def group_from(fields: dict[str, Any], shapes: Mapping[str, str]) -> Group:
    return Group(fields["name"], fields["gist"], _item(fields["first"], shapes), fields["size"])


def rank_of(score: str, entry: str) -> str:
    """From two fields of a stored item, as `queue.rank` has it."""
    return f"{int(score) + 2**31:010}{entry[:_ENTRY_DIGITS]}"


def _finding(found: int | Park | Finding) -> dict[str, object]:
    if isinstance(found, Park):
        return {"park": _park(found)}
    return {"slow": True} if found is Finding.TOO_SLOW else {"wake": found}


def _item(view: list[Any], shapes: Mapping[str, str]) -> Item:
    entry, score, body, shape, tenant, note, tokens, backoff = view
    misses, ends = (int(backoff["misses"]), backoff["due"] / 1000) if backoff else (0, 0)
    id, rank = entry[_ENTRY_DIGITS:], rank_of(score, entry)
    return Item(id, body + shapes[shape] if shape else body, tokens or {}, misses, ends, tenant, note, rank)


def _park(park: Park) -> dict[str, object]:
    wants = park.wants and park.wants.encode()
    return present(**park._asdict() | {"cures": sorted(park.cures), "wants": wants})


def _outcome(alike: list[Outcome]) -> dict[str, object]:
    outcome, backoff = alike[0], alike[0].backoff
    return present(
        ids=[each.id for each in alike],
        again=outcome.again or None,
        priority=outcome.priority,
        age=outcome.age,
        meanwhile=outcome.meanwhile and _park(outcome.meanwhile),
        lane=outcome.lane,
        note=outcome.note,
        owner=outcome.owner,
        gang=outcome.gang,
        park=outcome.park and _park(outcome.park),
        backoff=backoff and {name: milliseconds(value) for name, value in backoff._asdict().items()},
        wake_at=None if outcome.wake_at is None else milliseconds(outcome.wake_at),
    )
