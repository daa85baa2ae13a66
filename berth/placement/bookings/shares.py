"""Which new nodes count as an order's own. Nothing on a node says who ordered it."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter

from berth.model.node import Node
from berth.model.requests.booking import OPEN, SPENT, request_of
from berth.model.requests.order import Line, Order
from berth.placement.arrays import Mask
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time


def share_of(snapshot: Snapshot, uid: str, order: Order, nodes: Sequence[Node], usable: Mask) -> set[str]:
    """As many of each group's nodes as were ordered, passing over those that others have booked.

    A node may resemble several of the groups, and goes first to the one that it resembles most.
    """
    offers = []
    for node in nodes:
        check_time()
        alike = sorted((line for line in order.groups if line.resembles(node)), key=partial(_distance, node))
        if not alike or ((booked := bookers(snapshot, node)) and uid not in booked):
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


def bookers(snapshot: Snapshot, node: Node) -> set[str]:
    """The UIDs of the requests with a slot there."""
    holds = snapshot.holds_at.get(snapshot.nodes.row_of[node.name], {})
    return {request_of(hold_id) for hold_id in holds if hold_id.startswith((OPEN, SPENT))}


def _distance(node: Node, line: Line) -> tuple[int, float]:
    sizes = ((node.allocatable.get(name, 0), amount) for name, amount in line.allocatable.items() if amount)
    return -len(line.labels), sum(abs(found / amount - 1) for found, amount in sizes)
