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


class _Evictions(Part):
    """The item's note. The victims' pods and conditions are gone before the preemptor has its room."""

    nodes: frozenset[str] = frozenset()
    victims: frozenset[str] = frozenset()
    last: int = 0

    @classmethod
    def of(cls, item: Item) -> "_Evictions":
        return cls.model_validate_json(item.note or "{}")


def is_preemptor(item: Item) -> bool:
    return item.id.startswith(PREEMPTOR)


def keep_for_preemptor(runtime: Runtime, batch: Batch, item: Item) -> Outcome:
    snapshot, uid, known = runtime.catch_up(), item.id.removeprefix(PREEMPTOR), _Evictions.of(item)
    victims, stand_in = evicted_for(snapshot, uid), Request.decode(item.body)
    last = max(known.last, stand_in.created, *(each.eviction.at for each in victims if each.eviction))
    until, workload = last + runtime.settings.keep_room_for_preemptor, awaiting_room(snapshot, uid)
    if not workload or batch.now >= until:
        keep_room(runtime, batch.owner, stand_in, (), 0)
        return Outcome(item.id)
    nodes = known.nodes | nodes_of(snapshot, [each for each in victims if each.uid not in known.victims])
    room, park = room_for_preemptor(snapshot, workload, nodes), _park(snapshot, item, workload)
    keep_room(runtime, batch.owner, stand_in, room, until - batch.now)
    note = _Evictions(
        nodes=nodes, victims=frozenset(each.uid for each in victims), last=last
    ).model_dump_json()
    return Outcome(item.id, park=park, wake_at=until, priority=workload.priority, age=0, note=note)


def probe_preemptor(runtime: Runtime, item: Item) -> int | Park:
    snapshot = runtime.snapshot
    if not (workload := awaiting_room(snapshot, item.id.removeprefix(PREEMPTOR))):
        return 1
    room = room_for_preemptor(snapshot, workload, _Evictions.of(item).nodes)
    return _park(snapshot, item, workload) if is_same_room(kept_for(snapshot, item.id), room) else 1


def _park(snapshot: Snapshot, item: Item, workload: KueueWorkload) -> Park:
    wants = Wants(priority=workload.priority, cures=tuple(sorted(_CURES)))
    return Park(item.id, _CURES, snapshot.position, "preemptor", wants)
