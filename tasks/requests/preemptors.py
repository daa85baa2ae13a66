"""The item that stands in line for a Workload that Kueue has evicted others for. It only keeps room."""

from berth.model.base import Part
from berth.model.cures import RELEASED
from berth.model.kinds import KUEUE_WORKLOADS, NODES, REQUESTS
from berth.model.requests.kueue import PREEMPTOR, KueueWorkload
from berth.model.requests.request import Request
from berth.model.waiter import Wants
from berth.placement.bookings.keeping import is_same_room, kept_for
from berth.placement.snapshot import Snapshot
from berth.policy.requests.preemptors import awaiting_room, evicted_for, nodes_of, room_for_preemptor
from state.queue import Batch, Item, Outcome, Park
from tasks.requests.kept_room import keep_room
from tasks.runtime import Runtime

_CURES = frozenset({RELEASED, NODES.name, REQUESTS.name, KUEUE_WORKLOADS.name})
_MOST_PERIODS = 10
"""A pod on a dead node may never finish stopping."""


class _Evictions(Part):
    """The item's note. The victims' pods and conditions are gone before the preemptor has its room."""

    nodes: frozenset[str] = frozenset()
    victims: frozenset[str] = frozenset()
    last: float = 0
    """When a victim was last evicted, or seen to have pods."""

    @classmethod
    def of(cls, item: Item) -> "_Evictions":
        return cls.model_validate_json(item.note or "{}")


def is_preemptor(item: Item) -> bool:
    return item.id.startswith(PREEMPTOR)


def keep_for_preemptor(runtime: Runtime, batch: Batch, item: Item) -> Outcome:
    snapshot, stand_in, now = runtime.catch_up(), Request.decode(item.body), batch.now
    workload = awaiting_room(snapshot, item.id.removeprefix(PREEMPTOR))
    period = runtime.settings.keep_room_for_preemptor
    known = workload and _up_to_date(snapshot, workload, _Evictions.of(item), stand_in.created, period, now)
    if not (workload and known) or now >= (until := known.last + period):
        keep_room(runtime, batch.owner, stand_in, (), 0)
        return Outcome(item.id)
    room, park = room_for_preemptor(snapshot, workload, known.nodes), _park(snapshot, item, workload)
    # It outlasts every period, since unchanged room is not written again. This item gives it back in time.
    keep_room(runtime, batch.owner, stand_in, room, (_MOST_PERIODS + 1) * period)
    due = half_way if now < (half_way := until - period / 2) else until
    note = known.model_dump_json()
    return Outcome(item.id, park=park, wake_at=due, priority=workload.priority, age=0, note=note)


def _up_to_date(
    snapshot: Snapshot, workload: KueueWorkload, known: _Evictions, evicted: int, period: float, now: float
) -> _Evictions:
    """It looks for the victims' pods when there is a new victim, and half way through each period."""
    victims = evicted_for(snapshot, workload.uid)
    uids = frozenset(each.uid for each in victims)
    evicted = max([evicted, *(each.eviction.at for each in victims if each.eviction)])
    last = max(known.last, evicted)
    nodes = nodes_of(snapshot, victims) if uids - known.victims or now >= last + period / 2 else set()
    if nodes and now < evicted + _MOST_PERIODS * period:
        last = now
    return _Evictions(nodes=known.nodes | nodes, victims=uids, last=last)


def probe_preemptor(runtime: Runtime, item: Item) -> int | Park:
    snapshot = runtime.snapshot
    if not (workload := awaiting_room(snapshot, item.id.removeprefix(PREEMPTOR))):
        return 1
    room = room_for_preemptor(snapshot, workload, _Evictions.of(item).nodes)
    return _park(snapshot, item, workload) if is_same_room(kept_for(snapshot, item.id), room) else 1


def _park(snapshot: Snapshot, item: Item, workload: KueueWorkload) -> Park:
    wants = Wants(priority=workload.priority, cures=tuple(sorted(_CURES)))
    return Park(item.id, _CURES, snapshot.position, "preemptor", wants)
