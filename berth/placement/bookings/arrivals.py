"""Nodes that have come while an order is open.

The ledger keeps each from everyone, by a nomination that is made in the step that adds the node. Only
requests that wait for nodes see past it. It is released once no order has a use for the node.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from berth.model.hold import Hold, nomination_for, nomination_id
from berth.model.kinds import NODES, REQUESTS
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import total
from berth.model.requests.booking import OPEN, SPENT, request_of
from berth.model.requests.order import Line, Order, open_order
from berth.model.shape import shape_of
from berth.model.taints import is_starting
from berth.placement.arrays import Mask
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

    Its own share comes first. Spread over all arrivals, it would leave too little on each for the next
    order. The others are tried if each of its own could take a pod and yet the request does not fit, as when
    they span two zones.
    """
    order, row_of = waiting.order, snapshot.nodes.row_of
    ready, usable = ready_nodes(snapshot), _usable(snapshot, waiting.pods)
    share = _share_of(snapshot, waiting.uid, order, opened, usable)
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
        hopeful.sort(key=lambda node: (bool(_bookers(snapshot, node)), not node.ready))
        kept = _share_of(snapshot, uid, order, spare, _usable(snapshot, kinds))
        kept |= {node.name for node in hopeful[: (order.count or len(pods)) - len(kept)]}
        spare = [node for node in spare if node.name not in kept]
    return [node.name for node in spare]


def has_lost_nodes(snapshot: Snapshot, waiting: Waiting, members: Mapping[str, Sequence[str]]) -> bool:
    """Whether other work has got new nodes of the order's groups, and the rest cannot hold its pods.

    `members` are all the nodes that each group is to have. In doubt, the order is left to its deadline.
    """
    order, nodes = waiting.order, snapshot.objects(NODES)
    names = {name for line in order.groups for name in members.get(line.group, ())}
    if not names <= nodes.keys():
        return False
    new = {name for name in names if nodes[name].created >= order.created}
    held = {node.name for node in arrivals(snapshot) if order.resembles(node)}
    lost = {name for name in new - held if _has_others_work(snapshot, name, waiting.uid)}
    # One that does not resemble the order may have yet to report its devices.
    if not lost or len((new | held) - lost) >= order.count or not all(order.resembles(nodes[n]) for n in new):
        return False
    needed, rows = total(pod.shape.requests for pod in waiting.pods), snapshot.nodes.named(new | held)
    return any(snapshot.nodes.free(name)[rows].clip(0).sum() < amount for name, amount in needed.items())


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
    is_young = not order.groups and now < node.created + _STARTUP_SECONDS
    lacking = [name for name, amount in pod.shape.requests.items() if node.allocatable.get(name, 0) < amount]
    if any(node.allocatable.get(name) for name in lacking):
        return False
    if is_young or is_starting(node, snapshot.settings.startup_taints):
        return bool(wanted_by(snapshot.nodes, pod.shape)[row])
    return snapshot.nodes.device_classes.keys() >= set(lacking) and bool(eligible(snapshot, pod)[row])


def _share_of(snapshot: Snapshot, uid: str, order: Order, nodes: Sequence[Node], usable: Mask) -> set[str]:
    """As many of each group's nodes as were ordered, passing over those that others have booked.

    Nothing on a node says who ordered it. One that resembles several groups goes to the closest first.
    """
    offers = []
    for node in nodes:
        check_time()
        alike = sorted((line for line in order.groups if line.resembles(node)), key=partial(_distance, node))
        if not alike or ((booked := _bookers(snapshot, node)) and uid not in booked):
            continue
        row = snapshot.nodes.row_of[node.name]
        load = len(snapshot.holds_at.get(row, ()))
        for place, line in enumerate(alike):
            offers.append(((not booked, place, not usable[row], load), line.group, node.name))
    lacking, share = {line.group: line.count for line in order.groups}, set[str]()
    for _, group, name in sorted(offers, key=itemgetter(0)):
        if lacking[group] and name not in share:
            lacking[group] -= 1
            share.add(name)
    return share


def _bookers(snapshot: Snapshot, node: Node) -> set[str]:
    """The UIDs of the requests with a slot there."""
    holds = snapshot.holds_at.get(snapshot.nodes.row_of[node.name], {})
    return {request_of(hold_id) for hold_id in holds if hold_id.startswith((OPEN, SPENT))}


def _has_others_work(snapshot: Snapshot, node: str, uid: str) -> bool:
    holds = snapshot.holds_at.get(snapshot.nodes.row_of[node], {}).values()
    return any(
        request_of(hold.id) != uid if hold.id.startswith((OPEN, SPENT)) else not hold.pod.shape.daemon
        for hold in holds
    )


def _distance(node: Node, line: Line) -> tuple[int, float]:
    sizes = ((node.allocatable.get(name, 0), amount) for name, amount in line.allocatable.items() if amount)
    return -len(line.labels), sum(abs(found / amount - 1) for found, amount in sizes)
