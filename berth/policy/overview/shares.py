"""How each node's room is shared out, and among whom. Only nodes that have changed are worked out again."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from berth.model.base import Slim
from berth.model.hold import Hold, HoldState
from berth.model.kinds import DEVICE_CLASSES, NODES, VMS, Kind
from berth.model.node import Node
from berth.placement.arrays import Counts
from berth.placement.devices.inventory import Inventory
from berth.placement.snapshot import Snapshot, View
from berth.placement.stranding.report import stranded
from berth.policy.accounting import buffer_of
from berth.policy.overview.devices import NodeDevices, device_tables
from berth.policy.overview.names import Ref, holder
from berth.policy.room import marks_of

RUNNING, BOOKED, KEPT = HELD = "running", "booked", "kept"
_ROUNDING = 1e-6  # parts of devices are floats

Held = Mapping[str, float]


class Split(NamedTuple):
    """One resource, in the units of `Amounts` or in devices."""

    total: float = 0
    running: float = 0
    booked: float = 0
    kept: float = 0
    """For a replacement, a preemptor, a starving request or gang, or a VM's growth."""
    free: float = 0
    stranded: float = 0
    """The part of `free` that the cluster's usual pods could not use."""
    unavailable: float = 0
    """Idle, but on a node that is cordoned or not ready, or in a device that cannot be allocated."""

    @classmethod
    def summed(cls, splits: Iterable["Split"]) -> "Split":
        return cls(*(round(sum(column), 3) for column in zip(*splits, strict=True)))


class Holding(NamedTuple):
    holder: Ref
    part: str
    amounts: Held
    hold: Hold


class NodeShares(NamedTuple):
    node: Node
    marks: list[str]
    resources: dict[str, Split]
    holdings: list[Holding]

    def split(self, resource: str) -> Split:
        return self.resources.get(resource) or Split()


class Shares(View):
    """Call `refresh` before reading it."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.nodes: dict[str, NodeShares] = {}
        self.by_namespace: dict[tuple[str, str], dict[str, float]] = {}
        """By namespace and part."""
        self._changed = set(snapshot.objects(NODES))
        self._nodes_of_vm: dict[str, set[str]] = {}
        self._device_stamps: Counts | int = 0
        self._position = -1

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        self._changed.add(hold.node)
        if runner := hold.pod.shape.runner:
            nodes = self._nodes_of_vm.setdefault(runner.vm, set())
            (nodes.add if sign > 0 else nodes.discard)(hold.node)
            if not nodes:
                del self._nodes_of_vm[runner.vm]

    def nomination_changed(self, hold: Hold, row: int, sign: int) -> None:
        self._changed.add(hold.node)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is NODES:
            self._changed.add(key)
        elif kind is VMS:
            self._changed.update(self._nodes_of_vm.get(key, ()))
        elif kind is DEVICE_CLASSES:
            self._changed.update(self.nodes)

    def refresh(self) -> None:
        snapshot, tables = self.snapshot, device_tables(self.snapshot)
        if tables:
            stamps = snapshot.view(Inventory).stamps
            rows = (stamps != self._device_stamps).nonzero()[0].tolist()
            self._changed.update(snapshot.nodes.names[row] for row in rows)
            self._device_stamps = stamps.copy()
        if not self._changed and self._position == snapshot.position:
            return
        for name in self._changed:
            if old := self.nodes.pop(name, None):
                self._count(old.holdings, -1)
            if node := snapshot.objects(NODES).get(name):
                devices = NodeDevices(snapshot, tables, snapshot.nodes.row_of[name])
                self.nodes[name] = _share_out(snapshot, node, devices)
                self._count(self.nodes[name].holdings, +1)
        self._changed.clear()
        self._position = snapshot.position
        self._mark_stranded()

    def _count(self, holdings: list[Holding], sign: int) -> None:
        for who, part, amounts, _ in holdings:
            sums = self.by_namespace.setdefault((who.namespace, part), {})
            for resource, amount in amounts.items():
                sums[resource] = left = sums.get(resource, 0) + sign * amount
                if left < _ROUNDING:
                    del sums[resource]
            if not sums:
                del self.by_namespace[who.namespace, part]

    def _mark_stranded(self) -> None:
        """What is stranded on one node depends on the pods of all."""
        for resource, by_node in stranded(self.snapshot).items():
            for name, found in by_node.items():
                if (own := self.nodes.get(name)) and (split := own.resources.get(resource)):
                    lost = min(round(found.stranded, 1), split.free)
                    own.resources[resource] = split._replace(stranded=lost)


def _share_out(snapshot: Snapshot, node: Node, devices: NodeDevices) -> NodeShares:
    row = snapshot.nodes.row_of[node.name]
    totals: dict[str, float] = {name: total for name, total in node.allocatable.items() if total}
    holdings = list(_holdings(snapshot, node, devices, snapshot.holds_at.get(row, {}).values()))
    parts: dict[str, dict[str, float]] = {part: {} for part in HELD}
    for each in holdings:
        _add(parts[each.part], each.amounts)
    _add(totals, devices.total)
    idle = totals.copy()
    for sums in parts.values():
        _add(idle, sums, -1)
    # A nomination may be for room that is still in use. Only what it has got so far counts.
    nominations = snapshot.nominations_at.get(row, {}).values()
    for hold in sorted(nominations, key=lambda each: (-each.pod.shape.priority, each.id)):
        if got := {r: min(wanted, idle[r]) for r, wanted in hold.amounts.items() if idle.get(r, 0) > 0}:
            holdings.append(Holding(holder(snapshot, hold), KEPT, got, hold))
            _add(parts[KEPT], got)
            _add(idle, got, -1)
    is_usable, resources = node.ready and not node.unschedulable, {}
    running, booked, kept = parts.values()
    for name, amount in idle.items():
        spare = free = max(amount, 0)
        if name in devices.free:
            free = min(spare, devices.free[name] + node.allocatable.get(name, 0))
        free *= is_usable
        held = running.get(name, 0), booked.get(name, 0), kept.get(name, 0)
        resources[name] = Split(totals.get(name, 0), *held, free, 0, round(spare - free, 3))
    is_overfilled = any(amount < -_ROUNDING and name not in devices.total for name, amount in idle.items())
    return NodeShares(node, marks_of(node) + ["overfilled"] * is_overfilled, resources, holdings)


def _holdings(
    snapshot: Snapshot, node: Node, devices: NodeDevices, holds: Iterable[Hold]
) -> Iterator[Holding]:
    for hold in holds:
        who = holder(snapshot, hold)
        amounts: Held = hold.amounts
        if devices.total:  # an extended resource that devices serve is counted by those devices
            own = {r: n for r, n in amounts.items() if r not in devices.total or node.allocatable.get(r)}
            amounts = own | devices.taken_by(hold)
        if hold.state is HoldState.SLOT:
            yield Holding(who, KEPT if hold.kept else BOOKED, amounts, hold)
            continue
        if hold.pod.shape.runner and any((buffer := buffer_of(snapshot, hold)).values()):
            yield Holding(who, KEPT, buffer, hold)
            amounts = {resource: amount - buffer.get(resource, 0) for resource, amount in amounts.items()}
        yield Holding(who, RUNNING, amounts, hold)


def _add(sums: dict[str, float], amounts: Held, sign: int = 1) -> None:
    for resource, amount in amounts.items():
        sums[resource] = sums.get(resource, 0) + sign * amount
