"""How each node's room is shared out."""

from collections import Counter

from berth.model.base import Part
from berth.model.hold import HoldState
from berth.model.kinds import NODES
from berth.model.node import Node
from berth.placement.snapshot import Snapshot
from berth.policy.accounting import buffer_of
from berth.policy.requests.status import is_fenced


class Room(Part):
    """One resource, in millicores for cpu and whole units for the rest. The four parts sum to the total."""

    total: int
    used: int
    booked: int
    buffered: int
    free: int
    """Below zero on a node that is overfilled."""


class NodeRoom(Part):
    name: str
    marks: list[str]
    resources: dict[str, Room]


def node_rooms(snapshot: Snapshot) -> list[NodeRoom]:
    return [_node_room(snapshot, node) for _, node in sorted(snapshot.objects(NODES).items())]


def marks_of(node: Node) -> list[str]:
    marks = {"not ready": not node.ready, "cordoned": node.unschedulable, "fenced": is_fenced(node)}
    return [mark for mark, has in marks.items() if has]


def _node_room(snapshot: Snapshot, node: Node) -> NodeRoom:
    held, booked, buffered = Counter[str](), Counter[str](), Counter[str]()
    for hold in snapshot.holds_at.get(snapshot.nodes.row_of[node.name], {}).values():
        held.update(hold.amounts)
        if hold.state is HoldState.SLOT:
            booked.update(hold.amounts)
        else:
            buffered.update(buffer_of(snapshot, hold))
    offered = {name for name, total in node.allocatable.items() if total}
    charged = held.keys() - snapshot.nodes.device_classes.keys()  # what devices serve has no total
    resources = {
        name: Room(
            total=node.allocatable.get(name, 0),
            used=held[name] - booked[name] - buffered[name],
            booked=booked[name],
            buffered=buffered[name],
            free=node.allocatable.get(name, 0) - held[name],
        )
        for name in dict.fromkeys(("cpu", "memory", *sorted(offered | charged)))
    }
    return NodeRoom(name=node.name, marks=marks_of(node), resources=resources)
