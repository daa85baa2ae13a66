"""Nodes that do not exist yet, as they will be once they have started.

A group's members show that best. Each label, taint, resource and daemon goes by their majority, so that one
node that was changed by hand or is unwell does not decide. The provider's word breaks a tie.
"""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from statistics import median_high, median_low
from typing import NamedTuple

from berth.model.kinds import NODES
from berth.model.node import HOSTNAME, Node, Taint
from berth.model.node_group import NodeGroup
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.shape import Shape
from berth.model.taints import is_starting, lasting_taints
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time
from berth.policy.scale_up.daemons import daemons_of, put_daemon
from berth.policy.scale_up.majority import most_have

_MOST_SAMPLED = 25


class Template(NamedTuple):
    group: str
    node: Node
    daemons: tuple[Pod, ...] = ()
    varying: frozenset[str] = frozenset()
    """The labels on whose values its members disagree."""

    @property
    def recognised(self) -> Node:
        """With only the labels that a new node is sure to have."""
        labels = {key: value for key, value in self.node.labels.items() if key not in self.varying}
        return self.node.model_copy(update={"labels": labels})

    def copies(self, shape: Shape) -> int:
        """How many such pods an empty node has the resources for."""
        has = self.node.allocatable
        return min(has.get(name, 0) // amount for name, amount in shape.requests.items() if amount)

    def add(self, snapshot: Snapshot, number: int) -> str:
        """Puts one more such node in the snapshot, under a name that no real node can have."""
        check_time()
        name = f"{self.group}#{number}"
        node = self.node.model_copy(update={"name": name, "labels": self.node.labels | {HOSTNAME: name}})
        snapshot.put_object(NODES, name, node)
        for pod in self.daemons:
            put_daemon(snapshot, pod, name)
        return name


def template_of(
    snapshot: Snapshot, group: NodeGroup, daemons: Sequence[Pod], arrived: Container[str] = ()
) -> Template | None:
    """`daemons` has a pod of each DaemonSet, and `arrived` names the nodes that have only just come."""
    members, promised = _sample(snapshot, group, arrived), group.template or Node(name=group.name)
    if not (members or group.template):
        return None
    models = members or [promised]
    labels = most_have([each.labels for each in models], promised.labels)
    chosen = {key: _commonest(values, promised.labels.get(key)) for key, values in labels.items()}
    node = Node(
        name=group.name,
        labels=chosen,
        taints=_taints(models, promised, snapshot.settings.startup_taints),
        ready=True,
        features=tuple(most_have([dict.fromkeys(each.features) for each in models])),
        allocatable=_allocatable(models, promised.allocatable),
    )
    varying = frozenset(key for key, values in labels.items() if len(set(values)) > 1)
    with snapshot.what_if():
        added = snapshot.objects(NODES)[Template(group.name, node).add(snapshot, 0)]
        return Template(group.name, node, tuple(daemons_of(snapshot, added, members, daemons)), varying)


def _sample(snapshot: Snapshot, group: NodeGroup, arrived: Container[str]) -> list[Node]:
    """The newest healthy members. Those that are starting may lack devices and daemons, and come last."""
    members = (snapshot.objects(NODES).get(each.node) for each in group.members)
    healthy = [node for node in members if node and node.ready and not node.unschedulable]
    keys = snapshot.settings.startup_taints
    settled = [node for node in healthy if node.name not in arrived and not is_starting(node, keys)]
    return sorted(settled or healthy, key=lambda node: (node.created, node.name))[-_MOST_SAMPLED:]


def _commonest(values: Sequence[str], promised: str | None) -> str:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value == promised))


def _taints(models: Sequence[Node], promised: Node, startup_keys: Sequence[str]) -> tuple[Taint, ...]:
    def by_key(node: Node) -> Mapping[tuple[str, str], str]:
        return {(each.key, each.effect): each.value for each in lasting_taints(node, startup_keys)}

    listed = by_key(promised)
    # A provider that lists no taints may just not know of them. One that lists some outweighs a lone member.
    voters = [promised] if promised.taints and len(models) == 1 else models
    return tuple(
        Taint(key=key, value=_commonest(values, listed.get((key, effect))), effect=effect)
        for (key, effect), values in most_have(list(map(by_key, voters)), listed).items()
    )


def _allocatable(models: Sequence[Node], promised: Amounts) -> Amounts:
    """A member that reports none of a resource is waiting for its device plugin, and is passed over."""
    found = dict(promised)
    for name, amounts in most_have([each.allocatable for each in models], promised).items():
        if reported := [each for each in amounts if each]:
            low, high = median_low(reported), median_high(reported)
            wanted = promised.get(name, reported[0])
            found[name] = low if abs(low - wanted) <= abs(high - wanted) else high
    return found
