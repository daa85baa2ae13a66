"""Room summed by pool, by any label, by namespace and by holder."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from berth.model.hold import HoldState
from berth.model.node import Node
from berth.model.quantity import is_in_bytes, rough
from berth.placement.snapshot import Snapshot
from berth.placement.stranding.report import scarce_resources
from berth.policy.overview.names import Ref, gang_of
from berth.policy.overview.shares import HELD, KEPT, Held, Holding, NodeShares, Shares, Split

POOL = "pool"
NO_VALUE = "(none)"
"""No label can have this value."""
_POOL_LABELS = (
    POOL,
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
    "node.kubernetes.io/instance-type",
)


class Holder(NamedTuple):
    """One object's holdings of one part."""

    ref: Ref
    part: str
    holdings: list[Holding]

    @property
    def state(self) -> str:
        """Its part, and what for."""
        hold = self.holdings[0].hold
        if self.part == KEPT:
            if hold.kept:
                return "kept for a replacement"
            return "kept for growth" if self.ref.kind == "vm" and hold.pod.node else "kept until it fits"
        if all(each.hold.pod.terminating for each in self.holdings):
            return "stopping"
        return "being bound" if hold.state is HoldState.BINDING else self.part

    @property
    def nodes(self) -> list[str]:
        return sorted({each.hold.node for each in self.holdings}, key=natural)

    @property
    def amounts(self) -> Held:
        names = dict.fromkeys(name for each in self.holdings for name in each.amounts)
        return {name: round(self.amount(name), 3) for name in names}

    def amount(self, resource: str) -> float:
        return sum([each.amounts.get(resource, 0) for each in self.holdings])


def shares_of(snapshot: Snapshot) -> Shares:
    shares = snapshot.view(Shares)
    shares.refresh()
    return shares


def resources_of(shares: Shares) -> list[str]:
    """Those that any node offers: the scarce ones first, then devices, cpu and memory."""
    scarce = scarce_resources(shares.snapshot.settings)
    offered = {
        name for each in shares.nodes.values() for name, split in each.resources.items() if split.total
    }
    return sorted(offered, key=lambda name: (name not in scarce, *by_interest(name)))


def by_interest(resource: str) -> tuple[bool, bool, bool, str]:
    return not is_device(resource), "gpu" not in resource, resource not in ("cpu", "memory"), resource


def is_device(resource: str) -> bool:
    built_in = ("cpu", "memory", "pods", "ephemeral-storage")
    return resource not in built_in and not resource.startswith(("hugepages-", "attachable-volumes-"))


def split_of(nodes: Iterable[NodeShares], resource: str) -> Split:
    return Split.summed(each.resources[resource] for each in nodes if resource in each.resources)


def grouped(nodes: Iterable[NodeShares], label: str) -> dict[str, list[NodeShares]]:
    """By the label's value, or by pool. Groups and their nodes are in the order of their names."""
    groups: dict[str, list[NodeShares]] = {}
    for each in sorted(nodes, key=lambda each: natural(each.node.name)):
        groups.setdefault(group_of(each.node, label), []).append(each)
    return {name: groups[name] for name in sorted(groups, key=lambda name: (name == NO_VALUE, natural(name)))}


def group_of(node: Node, label: str) -> str:
    """Kubernetes has no one label for a pool. Nodes with none of the usual ones are told apart by size."""
    if label != POOL:
        return node.labels.get(label, NO_VALUE) or '""'
    for key in _POOL_LABELS:
        if value := node.labels.get(key):
            return value
    return _size(tuple(each for each in node.allocatable.items() if each[0] == "cpu" or is_device(each[0])))


@lru_cache(maxsize=256)
def _size(allocatable: tuple[tuple[str, int], ...]) -> str:
    """Memory is left out, as it differs a little among machines of one type."""
    return (
        ", ".join(f"{rough(name, amount)} {name}" for name, amount in sorted(allocatable) if amount)
        or NO_VALUE
    )


def by_namespace(shares: Shares, nodes: Collection[NodeShares]) -> dict[str, dict[str, Split]]:
    """What each has on these nodes. A total is the sum of what it holds."""
    sums = shares.by_namespace
    if len(nodes) < len(shares.nodes):
        sums = {}
        for who, part, amounts, _ in (holding for each in nodes for holding in each.holdings):
            own = sums.setdefault((who.namespace, part), {})
            for resource, amount in amounts.items():
                own[resource] = own.get(resource, 0) + amount
    found: dict[str, dict[str, Split]] = {}
    for namespace in sorted({namespace for namespace, _ in sums}):
        parts = [sums.get((namespace, part), {}) for part in HELD]
        for resource in sorted({name for part in parts for name in part}, key=by_interest):
            held = [round(part.get(resource, 0), 3) for part in parts]
            found.setdefault(namespace, {})[resource] = Split(round(sum(held), 3), *held)
    return found


def holders(holdings: Iterable[Holding], resource: str, *, whole_gangs: bool = False) -> list[Holder]:
    """Those with the most of the resource come first."""
    gathered: dict[tuple[Ref, str], list[Holding]] = {}
    amounts: dict[tuple[Ref, str], float] = {}
    for each in holdings:
        key = (whole_gangs and gang_of(each.hold.pod)) or each.holder, each.part
        gathered.setdefault(key, []).append(each)
        amounts[key] = amounts.get(key, 0) - each.amounts.get(resource, 0)
    return [Holder(*key, gathered[key]) for key in sorted(sorted(gathered), key=amounts.__getitem__)]


@lru_cache(maxsize=16_384)
def natural(name: str) -> str:
    """Sorts node-9 before node-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def figure(resource: str, amount: float) -> str:
    """An amount to read at a glance: cpu in cores, bytes with their unit, and devices with their fraction."""
    if is_in_bytes(resource):
        return rough(resource, int(amount))
    value = amount / 1000 if resource == "cpu" else amount
    return f"{value:,.{1 if value >= 100 else 3 if value < 1 else 2}f}".rstrip("0").rstrip(".")


def listed(amounts: Held) -> str:
    """Without the pod slots, which every pod takes."""
    names = sorted((name for name, amount in amounts.items() if amount and name != "pods"), key=by_interest)
    return ", ".join(f"{figure(name, amounts[name])} {name}" for name in names)
