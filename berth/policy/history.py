"""Words the entries of the history."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence

from berth.model.base import seconds
from berth.model.gangs.membership import GangName
from berth.model.history import MOST_RELATED, Entry, Ref, Topic
from berth.model.hold import Hold
from berth.model.migration import Migration
from berth.model.pod import Pod
from berth.model.requests.booking import Booking
from berth.model.requests.labels import JOB_NAME_LABEL
from berth.model.requests.order import Order, order_in
from berth.model.requests.request import BOOKING_DEGRADED, BOOKING_EXPIRED, FAILED, PROVISIONED, Request
from berth.placement.gangs.gang import Gang
from berth.policy.requests.status import PREEMPTED, Status
from berth.text import counted

_REASONS = {
    (PROVISIONED, "True"): "Booked",
    (BOOKING_DEGRADED, "True"): "Degraded",
    (BOOKING_DEGRADED, "False"): "Repaired",
    (BOOKING_EXPIRED, "True"): "Expired",
    (FAILED, "True"): "Failed",
}
_OWN_REASONS = {"CapacityBookingConsumed": "Consumed", PREEMPTED: "Preempted"}
_WORKLOAD_OF_JOB = re.compile(r"job-(.+)-[0-9a-f]{5}")  # as Kueue names it
_MOST_NODES_NAMED = 4


def of_request(request: Request, status: Status, of_booking: Sequence[Ref] = ()) -> list[Entry]:
    """All that a stored status tells, whoever wrote it: a write whose answer was lost is recorded too.

    `of_booking` is what `jobs_and_nodes` gave for its booking.
    """
    if not (status.details or any((each.type, each.status) in _REASONS for each in status.conditions)):
        return []
    stored = request.model_copy(update={"conditions": status.conditions, "details": status.details})
    subject = Ref(kind="request", namespace=request.namespace, name=request.name)
    related = (*_workload_of(request), *of_booking)

    def entry(name: str, at: float, topic: Topic, reason: str, message: str) -> Entry:
        return Entry(
            id=f"{request.uid}/{name}",
            at=status.now if int(at) == int(status.now) else at,  # a status has only whole seconds
            topic=topic,
            reason=reason,
            object=subject,
            message=message,
            related=related,
        )

    entries = []
    if order := order_in(stored):
        entries.append(entry(f"{order.id}/open", order.created, Topic.ORDER, "Ordered", _ordered(order)))
        if order.state != "open":
            at = stored.since(PROVISIONED) or stored.ended_at or status.now
            reason = order.state.capitalize()
            entries.append(entry(f"{order.id}/{order.state}", at, Topic.ORDER, reason, _outcome(order)))
    for (type, holds), usual in _REASONS.items():
        if (condition := stored.condition(type)) and condition.status == holds:
            at, reason = seconds(condition.last_transition_time), _OWN_REASONS.get(condition.reason, usual)
            topic = Topic.PREEMPTION if condition.reason == PREEMPTED else Topic.BOOKING
            entries.append(entry(f"{usual}/{at}", at, topic, reason, condition.message))
    return entries


def jobs_and_nodes(namespace: str, booking: Booking) -> tuple[Ref, ...]:
    """The Jobs whose pods run in a booking, and the nodes of those pods and of its slots."""
    jobs = sorted(job for job in {seat.job for seat in booking.running} if job.startswith("jobs/"))
    return (
        *(Ref(kind="job", namespace=namespace, name=job.split("/", 2)[2]) for job in jobs[:MOST_RELATED]),
        *_nodes({slot.node for slot in booking.slots} | {seat.node for seat in booking.running}),
    )


def of_gang(gang: Gang, placed: Sequence[Hold], now: float) -> Entry:
    """For the members that one commit placed."""
    nodes, pods = _nodes(hold.node for hold in placed), counted(len(placed), "pod")
    count = len({hold.node for hold in placed})
    more = ", ..." if count > _MOST_NODES_NAMED else ""
    where = (
        f"on {counted(count, 'node')} ({', '.join(each.name for each in nodes[:_MOST_NODES_NAMED])}{more})"
    )
    choices = " ".join(sorted(f"{hold.id}/{hold.node}" for hold in placed))
    is_new = not (gang.placed or gang.slots)
    subject = _gang(gang.name)
    owners = (each for each in _owners(placed[0].pod) if each != subject)
    return Entry(
        id=f"gang/{hashlib.blake2b(choices.encode(), digest_size=12).hexdigest()}",
        at=now,
        topic=Topic.GANG,
        reason="Started" if is_new else "Repaired",
        object=subject,
        message=f"Placed {pods} together {where}" if is_new else f"Placed {pods} that it lacked {where}",
        related=(*owners, *nodes[: MOST_RELATED // 2], *(_pod(hold.pod) for hold in placed[:MOST_RELATED])),
    )


def eviction(preemptor: Pod, victim: Pod, now: float, *, is_sure: bool = True) -> Entry:
    """Each victim has an entry, as each is deleted by a call of its own. Unless `is_sure`, that failed."""
    verb = "Evicted" if is_sure else "Got no clear answer when evicting"
    return Entry(
        id=f"{victim.uid}/evicted",
        at=now,
        topic=Topic.PREEMPTION,
        reason="Evicted" if is_sure else "Evicting",
        object=_pod(preemptor),
        message=f"{verb} pod {victim.title} from {victim.node}: "
        f"priority {victim.shape.priority} gives way to {preemptor.shape.priority}",
        related=(_pod(victim), *_owners(victim), *_owners(preemptor), *_nodes([victim.node])),
    )


def eviction_with_gang(victim: Pod, now: float) -> Entry:
    """For a member that was left when its preemptor's nomination ended."""
    return Entry(
        id=f"{victim.uid}/evicted",
        at=now,
        topic=Topic.PREEMPTION,
        reason="Evicted",
        object=_pod(victim),
        message=f"Evicted from {victim.node} with the rest of its gang, which was preempted",
        related=(*_owners(victim), *_nodes([victim.node])),
    )


def migration_began(migration: Migration, node: str, now: float) -> Entry:
    message = f"Moving it off {node}, which is past its watermark"
    return _of_migration(migration, "Started", message, now, _nodes([node]))


def migration_ended(migration: Migration, now: float) -> Entry:
    message = f"The migration {migration.name} has {migration.phase.lower()}"
    return _of_migration(migration, migration.phase, message, now)


def of_epoch(epoch: str, reason: str, message: str, now: float) -> Entry:
    subject = Ref(kind="epoch", name=epoch)
    return Entry(
        id=f"{epoch}/{reason}", at=now, topic=Topic.REBUILD, reason=reason, object=subject, message=message
    )


def _of_migration(
    migration: Migration, reason: str, message: str, now: float, nodes: Sequence[Ref] = ()
) -> Entry:
    return Entry(
        id=f"{migration.uid}/{reason}",
        at=now,
        topic=Topic.MIGRATION,
        reason=reason,
        object=_vm(migration.vm),
        message=message,
        related=tuple(nodes),
    )


def _ordered(order: Order) -> str:
    lines = ", ".join(f"{counted(line.count, 'node')} of {line.group}" for line in order.groups)
    return f"Ordered {lines or 'nodes from the autoscaler'}"


def _outcome(order: Order) -> str:
    if order.state == "delivered":
        return "It has the room that it ordered nodes for"
    late = ", ".join(line.group for line in order.groups if line.late)
    return "Took its order back" + (f": {late} did not deliver in time" if late else "")


def _workload_of(request: Request) -> Iterator[Ref]:
    if request.workload:
        yield Ref(kind="workload", namespace=request.namespace, name=request.workload)
        if named := _WORKLOAD_OF_JOB.fullmatch(request.workload):
            yield Ref(kind="job", namespace=request.namespace, name=named[1])


def _owners(pod: Pod) -> Iterator[Ref]:
    shape = pod.shape
    if job := shape.labels.get(JOB_NAME_LABEL):
        yield Ref(kind="job", namespace=pod.namespace, name=job)
    if shape.gang:
        yield _gang(GangName.of(shape.gang.key))
    if shape.runner:
        yield _vm(shape.runner.vm)


def _pod(pod: Pod) -> Ref:
    return Ref(kind="pod", namespace=pod.namespace, name=pod.name)


def _gang(name: GangName) -> Ref:
    return Ref(kind="gang", namespace=name.namespace, name=name.name)


def _vm(key: str) -> Ref:
    namespace, _, name = key.partition("/")
    return Ref(kind="vm", namespace=namespace, name=name)


def _nodes(names: Iterable[str]) -> list[Ref]:
    return [Ref(kind="node", name=name) for name in sorted(set(names) - {""})[:MOST_RELATED]]
