"""Names those who hold room, and finds the fewest whose leaving would let a pod in."""

from collections.abc import Sequence

from berth.model.hold import Hold, HoldState, nomination_id
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN
from berth.placement.bookings.arrivals import KEEPER
from berth.placement.filtering import eligible, filter_nodes
from berth.placement.matching import is_pinned
from berth.placement.nominees import room_for
from berth.placement.snapshot import Snapshot

_MOST_NODES = 8


def holder_of(hold: Hold) -> str:
    pod = hold.pod
    if pod.uid == KEEPER.uid:
        return "room kept for a scale-up"
    if hold.state is HoldState.NOMINATED:
        keeper = "request" if hold.id.startswith(nomination_id(OPEN)) else "pod"
        return (
            f"growth of vm {pod.shape.runner.vm}"
            if pod.node and pod.shape.runner
            else (f"room kept for {keeper} {_title(pod)}")
        )
    if hold.state is HoldState.SLOT:
        return f"request {_title(pod)}"
    return f"vm {pod.shape.runner.vm}" if pod.shape.runner else f"pod {pod.title}"


def fewest_to_leave(snapshot: Snapshot, pod: Pod, fixed: frozenset[str] = frozenset()) -> list[Hold]:
    """Holds of one node, none of which could stay, or nothing if no node would do. `fixed` ones never go."""
    nodes, requests, usable = snapshot.nodes, pod.shape.requests, eligible(snapshot, pod)
    for resource, wanted in requests.items():
        usable = usable & (nodes.ceiling(resource) >= wanted)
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
            movable, key=lambda h: (-h.pod.shape.priority, sign * _weight(pod, [h]), holder_of(h))
        ):
            snapshot.put_hold(hold)
            if not filter_nodes(snapshot, pod, node).feasible[row]:
                snapshot.drop_hold(hold.id)
                leaving.append(hold)
    return leaving


def _may_leave(hold: Hold) -> bool:
    """A DaemonSet's pod would come straight back, and a node on order is not the user's to free."""
    return not is_pinned(hold.pod.shape) and hold.pod.uid != KEEPER.uid


def _weight(pod: Pod, holds: Sequence[Hold]) -> float:
    return sum(
        hold.amounts.get(name, 0) / wanted for hold in holds for name, wanted in pod.shape.requests.items()
    )


def _title(pod: Pod) -> str:
    """Room whose pod is counted elsewhere has lost its namespace."""
    return pod.name if pod.namespace == "-" else pod.title
