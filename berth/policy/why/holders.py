"""Names those who hold room, and finds the fewest whose leaving would let a pod in."""

from collections.abc import Iterable, Sequence

from berth.model.gangs.membership import gang_title
from berth.model.history import Ref
from berth.model.hold import Hold, HoldState, nomination_id
from berth.model.kinds import KINDS
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, SPENT, request_of
from berth.model.requests.consumer import names_request
from berth.model.requests.labels import JOB_NAME, JOB_SET
from berth.model.shape import Shape, per_shape
from berth.placement.arrays import Mask
from berth.placement.bookings.arrivals import KEEPER
from berth.placement.bookings.index import Tickets
from berth.placement.filtering import eligible, filter_nodes
from berth.placement.matching import is_pinned
from berth.placement.nominees import room_for
from berth.placement.snapshot import Snapshot
from berth.policy.overview.names import holder
from berth.text import counted

_MOST_NODES = 8
_JOB_LABELS = (
    *JOB_NAME,
    f"{JOB_SET}/jobset-name",
    "leaderworkerset.sigs.k8s.io/group-key",
    "ray.io/cluster",
    "training.kubeflow.org/job-name",
)
_MOST_NAMED = 4


def object_of(snapshot: Snapshot, hold: Hold) -> Ref | None:
    """The pod, VM, request or gang that has the room."""
    return None if hold.pod.uid == KEEPER.uid else Ref(**holder(snapshot, hold)._asdict())


def holder_of(snapshot: Snapshot, hold: Hold) -> str:
    if (who := object_of(snapshot, hold)) is None:
        return "room kept for a scale-up"
    if hold.state is HoldState.NOMINATED:
        return f"{'growth of' if who.kind == 'vm' and hold.pod.node else 'room kept for'} {who.title}"
    return f"room kept for a replacement in {who.title}" if hold.kept else who.title


def ending_of(snapshot: Snapshot, hold: Hold) -> str:
    """What must end to free the room. If only a job's pod did, its room would be kept for a replacement."""
    shape = hold.pod.shape
    if hold.state not in (HoldState.BOUND, HoldState.BINDING):
        who = object_of(snapshot, hold)
        return who.title if who else holder_of(snapshot, hold)
    if shape.gang:
        return gang_title(shape.gang.key)
    if shape.job:
        plural, _, title = shape.job.partition("/")
        return f"{KINDS[plural].resource.kind.lower() if plural in KINDS else 'job'} {title}"
    if shape.ticket and not names_request(shape.ticket):
        return shape.ticket.replace("/", " ", 1)
    return holder_of(snapshot, hold)


def listed(names: Iterable[str]) -> str:
    ordered = sorted(set(names))
    more = f" and {len(ordered) - _MOST_NAMED} more" if len(ordered) > _MOST_NAMED else ""
    return ", ".join(ordered[:_MOST_NAMED]) + more


def where(nodes: Iterable[str], most_named: int = 1) -> str:
    names = sorted(set(nodes))
    return ", ".join(names) if len(names) <= most_named else counted(len(names), "node")


def kin_of(snapshot: Snapshot, pods: Iterable[Pod], bookings: Iterable[str] = ()) -> frozenset[str]:
    """The ids of the holds of the same job as any of the pods, and of those `bookings` or their own."""
    shapes = {pod.shape.key: pod.shape for pod in pods}.values()
    keys = {key for shape in shapes for key in _job_keys(shape)}
    own = {*bookings, *(shape.gang.key for shape in shapes if shape.gang)}
    own.update(*(snapshot.view(Tickets).served(shape.ticket) for shape in shapes))
    return frozenset(
        hold.id
        for hold in ((*snapshot.holds.values(), *snapshot.nominations.values()) if keys or own else ())
        if not keys.isdisjoint(_job_keys(hold.pod.shape))
        or (hold.id.startswith((OPEN, SPENT, nomination_id(OPEN))) and request_of(hold.id) in own)
    )


@per_shape
def _job_keys(shape: Shape) -> frozenset[object]:
    """Pods that have one of these in common are of one job."""
    labels = ((key, shape.labels[key]) for key in _JOB_LABELS if key in shape.labels)
    named = (shape.controller, shape.job, shape.ticket, shape.gang and shape.gang.key, *labels)
    return frozenset((shape.namespace, each) for each in named if each)


def usable_if_empty(snapshot: Snapshot, pod: Pod) -> Mask:
    usable = eligible(snapshot, pod)
    for resource, wanted in pod.shape.requests.items():
        usable = usable & (snapshot.nodes.ceiling(resource) >= wanted)
    return usable


def fewest_to_leave(snapshot: Snapshot, pod: Pod, fixed: frozenset[str] = frozenset()) -> list[Hold]:
    """Holds of one node, none of which could stay, or nothing if no node would do. `fixed` ones never go."""
    nodes, requests, usable = snapshot.nodes, pod.shape.requests, usable_if_empty(snapshot, pod)
    room = room_for(snapshot, pod)

    def lack(row: int) -> tuple[float, str]:
        return max(1 - int(free[row]) / requests[name] for name, free in room.items()), nodes.names[row]

    nearest = sorted(usable.nonzero()[0].tolist(), key=lack)[:_MOST_NODES]
    # Both orders are tried: keeping small pods first evicts the fewest, and keeping large ones the least.
    found = (_to_leave(snapshot, pod, row, fixed, sign) for row in nearest for sign in (1, -1))
    return min(filter(None, found), key=lambda holds: (len(holds), _weight(pod, holds)), default=[])


def _to_leave(snapshot: Snapshot, pod: Pod, row: int, fixed: frozenset[str], sign: int) -> list[Hold]:
    """The important are spared first, then the small or, with a `sign` of -1, the large."""
    here = (*snapshot.holds_at.get(row, {}).values(), *snapshot.nominations_at.get(row, {}).values())
    movable = [hold for hold in here if hold.id not in fixed and _may_leave(hold)]
    node, leaving = snapshot.nodes.only(row), []
    with snapshot.what_if():
        for hold in movable:
            snapshot.drop_hold(hold.id)
        if not filter_nodes(snapshot, pod, node).feasible[row]:
            return []
        for hold in sorted(
            movable, key=lambda h: (-h.pod.shape.priority, sign * _weight(pod, [h]), holder_of(snapshot, h))
        ):
            snapshot.put_hold(hold)
            if not filter_nodes(snapshot, pod, node).feasible[row]:
                snapshot.drop_hold(hold.id)
                leaving.append(hold)
    return leaving


def _may_leave(hold: Hold) -> bool:
    """A DaemonSet's or static pod would come straight back. A node on order is not the user's to free."""
    return not (hold.pod.shape.daemon or is_pinned(hold.pod.shape)) and hold.pod.uid != KEEPER.uid


def _weight(pod: Pod, holds: Sequence[Hold]) -> float:
    return sum(
        hold.amounts.get(name, 0) / wanted for hold in holds for name, wanted in pod.shape.requests.items()
    )
