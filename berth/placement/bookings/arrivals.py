"""Nodes that have come while an order is open.

The ledger keeps each from everyone, by a nomination that is made in the step that adds the node. Only
requests that wait for nodes see past it. It is released once no order has a use for the node.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from berth.model.hold import Hold, nomination_for, nomination_id
from berth.model.kinds import NODES, REQUESTS
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.requests.order import Order, open_order
from berth.model.shape import shape_of
from berth.placement.arrays import Mask
from berth.placement.bookings.shares import bookers, share_of
from berth.placement.filtering import eligible
from berth.placement.matching import wanted_by
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time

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
    orders = _open_orders(snapshot)
    opened = [node for node in arrivals(snapshot) if order.resembles(node) or _is_unknown(node, orders)]
    for node in opened:
        snapshot.drop_hold(nomination_id(ARRIVED + node.name))
    return opened


def choices(snapshot: Snapshot, waiting: Waiting, opened: Sequence[Node]) -> list[Mask]:
    """The sets of nodes on which a request is to try its pods, in turn.

    Its own share comes first. Spread over all arrivals, it would leave the next order only scraps. The
    rest are for when all of its own could take a pod and yet do not do, as when they span two zones.
    """
    order, row_of = waiting.order, snapshot.nodes.row_of
    ready, usable = ready_nodes(snapshot), _usable(snapshot, waiting.pods)
    share = share_of(snapshot, waiting.uid, order, opened, usable)
    others = {node.name for node in opened if order.resembles(node)} - share
    own = ready & ~snapshot.nodes.named(others)
    has_all = sum(usable[row_of[name]] for name in share) == order.count
    return [own, ready] if others and has_all else [own]


def unwanted(snapshot: Snapshot, waiting: Iterable[Waiting], now: float) -> list[str]:
    """The arrivals that no order keeps. Each keeps no more than it ordered, for its pods without room."""
    spare, orders = arrivals(snapshot), _open_orders(snapshot)
    unknown = {node.name for node in spare if _is_unknown(node, orders)}
    for uid, order, pods in waiting:
        kinds = list({pod.shape.key: pod for pod in pods}.values())
        hopeful = [
            node
            for node in spare
            if node.name in unknown and any(_may_suit(snapshot, order, node, pod, now) for pod in kinds)
        ]
        hopeful.sort(key=lambda node: (bool(bookers(snapshot, node)), not node.ready))
        kept = share_of(snapshot, uid, order, spare, _usable(snapshot, kinds))
        kept |= {node.name for node in hopeful[: (order.count or len(pods)) - len(kept)]}
        spare = [node for node in spare if node.name not in kept]
    return [node.name for node in spare]


def ready_nodes(snapshot: Snapshot) -> Mask:
    return snapshot.nodes.column("ready", lambda node: node.ready or None).among([True])


def _open_orders(snapshot: Snapshot) -> list[Order]:
    return list(filter(None, map(open_order, snapshot.objects(REQUESTS).values())))


def _is_unknown(node: Node, orders: Sequence[Order]) -> bool:
    return not any(order.resembles(node) for order in orders)


def _usable(snapshot: Snapshot, pods: Sequence[Pod]) -> Mask:
    """The nodes that could take one of the pods now, if nothing were nominated there."""
    usable = np.zeros_like(snapshot.nodes.present)
    for pod in pods:
        check_time()
        roomy = (snapshot.nodes.free(name) >= amount for name, amount in pod.shape.requests.items() if amount)
        usable |= np.logical_and.reduce([eligible(snapshot, pod), *roomy])
    return usable & ready_nodes(snapshot)


def _may_suit(snapshot: Snapshot, order: Order, node: Node, pod: Pod, now: float) -> bool:
    """A node that is starting may yet lose its taints and report its devices, but it has its labels."""
    row = snapshot.nodes.row_of[node.name]
    is_starting = not node.ready or (not order.groups and now < node.created + _STARTUP_SECONDS)
    lacking = [name for name, amount in pod.shape.requests.items() if node.allocatable.get(name, 0) < amount]
    if not is_starting:
        return not lacking and bool(eligible(snapshot, pod)[row])
    return bool(wanted_by(snapshot.nodes, pod.shape)[row]) and not any(
        node.allocatable.get(name) for name in lacking
    )
