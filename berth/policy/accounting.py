"""Splits a node's load the way Neon's scheduler reports it."""

from collections.abc import Iterator
from typing import NamedTuple

from berth.model.guest import RESOURCES
from berth.model.hold import Hold, HoldState
from berth.model.node import Node
from berth.model.quantity import Amounts, larger
from berth.placement.guests import reserved, watermarks
from berth.placement.sizing import vm_of
from berth.placement.snapshot import Snapshot
from berth.settings import Settings


class Load(NamedTuple):
    """One resource of one node."""

    total: int
    reserved: int
    committed: int
    """As `reserved`, but with guests at their size before overcommit."""
    migrating: int
    watermark: int
    buffer: int


def role_of(hold: Hold) -> str:
    """Its part in a migration, if it is a runner's and has one."""
    return hold.pod.shape.runner.role if hold.pod.shape.runner else ""


def buffer_of(snapshot: Snapshot, hold: Hold) -> Amounts:
    """The part of a hold that only covers a permit which another scheduler may have issued."""
    runner, vm = hold.pod.shape.runner, vm_of(snapshot, hold.pod)
    if not (runner and vm and vm.autoscaling) or vm.permit or vm.broken:
        return {}
    settled = larger(runner.requests, vm.charge)
    return {r: max(hold.amounts.get(r, 0) - settled.get(r, 0), 0) for r in RESOURCES}


def counted_holds(snapshot: Snapshot, settings: Settings, row: int) -> list[Hold]:
    holds = snapshot.holds_at.get(row, {}).values()
    return [hold for hold in holds if hold.pod.namespace not in settings.ignored_namespaces]


def node_loads(snapshot: Snapshot, settings: Settings) -> Iterator[tuple[Node, str, Load]]:
    nodes = snapshot.nodes
    sums = {r: (reserved(snapshot, settings, r), watermarks(snapshot, settings, r)) for r in RESOURCES}
    for row, node in enumerate(nodes.nodes):
        if node is None:
            continue
        runners = [
            hold
            for hold in counted_holds(snapshot, settings, row)
            if hold.pod.shape.runner and hold.state is not HoldState.SLOT
        ]
        for resource, (used, marks) in sums.items():
            committed, migrating, buffer = int(used[row]), 0, 0
            for hold in runners:
                charged = hold.amounts.get(resource, 0)
                committed += _committed(snapshot, hold, resource) - charged
                migrating += charged if role_of(hold) == "source" else 0
                buffer += buffer_of(snapshot, hold).get(resource, 0)
            total = node.allocatable.get(resource, 0)
            yield node, resource, Load(total, int(used[row]), committed, migrating, int(marks[row]), buffer)


def _committed(snapshot: Snapshot, hold: Hold, resource: str) -> int:
    runner, vm = hold.pod.shape.runner, vm_of(snapshot, hold.pod)
    if not (runner and vm and resource in vm.overcommit):
        return hold.amounts.get(resource, 0)
    guest = larger(vm.size, vm.most) if buffer_of(snapshot, hold).get(resource) else vm.size
    return larger(runner.requests, guest).get(resource, 0)
