"""Nodes that have come while an order is open.

The ledger keeps each from everyone, by a nomination that is made in the step that adds the node. Only
requests that wait for nodes see past it. It is released once no order has a use for the node.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from berth.model.hold import Hold, nomination_for, nomination_id
from berth.model.kinds import NODES, REQUESTS
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, SPENT, request_of
from berth.model.requests.order import Order, open_order
from berth.model.shape import shape_of
from berth.placement.arrays import Mask
from berth.placement.bookings.index import eligible
from berth.placement.rules.node_affinity import NodeAffinity
from berth.placement.snapshot import Snapshot

ARRIVED = "arrived/"
LEAVING = "leaving/"
"""Starts the holder of a node that is being taken back."""
KEEPER = Pod(uid="scale-up", name="scale-up", shape=shape_of({"namespace": "-", "priority": 2**31 - 1}))

_STARTUP_SECONDS = 120


class Waiting(NamedTuple):
    uid: str
    order: Order
    pods: Sequence[Pod]
    """Those of the request that have no room."""


def leaving(node: Node) -> Hold:
    return nomination_for(LEAVING + node.name, KEEPER, node.name, node.allocatable)


def arrivals(snapshot: Snapshot) -> list[Node]:
    """Oldest first."""
    nodes, prefix = snapshot.objects(NODES), nomination_id(ARRIVED)
    found = (nodes.get(hold.node) for hold in snapshot.nominations.values() if hold.id.startswith(prefix))
    return sorted(filter(None, found), key=lambda node: (node.created, node.name))


def lift_arrivals(snapshot: Snapshot, order: Order) -> list[Node]:
    """Opens the arrivals to an order, except those that only another's can be. Use it inside `what_if`."""
    opened = _open_to(order, _open_orders(snapshot), arrivals(snapshot))
    for node in opened:
        snapshot.drop_hold(nomination_id(ARRIVED + node.name))
    return opened


def choices(snapshot: Snapshot, uid: str, order: Order, opened: Sequence[Node]) -> list[Mask]:
    """The sets of nodes on which a request is to try its pods, in turn.

    Its own share comes first. Spread over all arrivals, it would leave the next order only scraps. The
    rest are for when all of its own have come and do not suit it, as when they are in the wrong zone.
    """
    ready, share = ready_nodes(snapshot), _share(snapshot, uid, order, opened)
    others = [node.name for node in opened if node.name not in share and order.resembles(node)]
    own = ready.copy()
    own[[snapshot.nodes.row_of[name] for name in others]] = False
    has_all = sum(node.ready for node in share.values()) == order.count
    return [own, ready] if others and has_all else [own]


def unwanted(snapshot: Snapshot, waiting: Iterable[Waiting], now: float) -> list[str]:
    """The arrivals that no order keeps. Each keeps no more than it ordered, for its pods without room."""
    spare, orders = arrivals(snapshot), _open_orders(snapshot)
    for uid, order, pods in waiting:
        kinds = list({pod.shape.key: pod for pod in pods}.values())
        strangers = [
            node
            for node in _open_to(order, orders, spare)
            if not order.resembles(node) and any(_may_suit(snapshot, order, node, pod, now) for pod in kinds)
        ]
        strangers.sort(key=lambda node: (bool(_bookers(snapshot, node)), not node.ready))
        kept = set(_share(snapshot, uid, order, spare))
        kept |= {node.name for node in strangers[: (order.count or len(pods)) - len(kept)]}
        spare = [node for node in spare if node.name not in kept]
    return [node.name for node in spare]


def ready_nodes(snapshot: Snapshot) -> Mask:
    return snapshot.nodes.column("ready", lambda node: node.ready or None).among([True])


def _open_orders(snapshot: Snapshot) -> list[Order]:
    return list(filter(None, map(open_order, snapshot.objects(REQUESTS).values())))


def _open_to(order: Order, orders: Sequence[Order], nodes: Iterable[Node]) -> list[Node]:
    return [
        node for node in nodes if order.resembles(node) or not any(each.resembles(node) for each in orders)
    ]


def _share(snapshot: Snapshot, uid: str, order: Order, nodes: Sequence[Node]) -> dict[str, Node]:
    """By name, as many of each group's nodes as were ordered, passing over those that others have booked."""
    bookers = {node.name: _bookers(snapshot, node) for node in nodes}
    unbooked = [node for node in nodes if uid in bookers[node.name] or not bookers[node.name]]
    unbooked.sort(key=lambda node: (uid not in bookers[node.name], not node.ready, len(node.taints)))
    share: dict[str, Node] = {}
    for line in order.groups:
        alike = (node for node in unbooked if node.name not in share and line.resembles(node))
        share |= {node.name: node for node in islice(alike, line.count)}
    return share


def _bookers(snapshot: Snapshot, node: Node) -> set[str]:
    holds = snapshot.holds_at.get(snapshot.nodes.row_of[node.name], {})
    return {request_of(hold_id) for hold_id in holds if hold_id.startswith((OPEN, SPENT))}


def _may_suit(snapshot: Snapshot, order: Order, node: Node, pod: Pod, now: float) -> bool:
    """A node that is starting may yet lose its taints and report its devices."""
    row, present = snapshot.nodes.row_of[node.name], snapshot.nodes.present
    is_starting = not node.ready or (not order.groups and now < node.created + _STARTUP_SECONDS)
    lacking = [name for name, amount in pod.shape.requests.items() if node.allocatable.get(name, 0) < amount]
    if not is_starting:
        return not lacking and bool(eligible(snapshot, pod)[row])
    is_barred = any(each.nodes[row] for each in NodeAffinity().rejections(snapshot, pod, present))
    return not is_barred and not any(node.allocatable.get(name) for name in lacking)
