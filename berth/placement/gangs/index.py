"""Each gang's members that have room or have succeeded, and the groups that state `minResources`."""

from collections.abc import Collection, Iterable

import numpy as np

from berth.model.base import Slim
from berth.model.gangs.membership import GangName, Membership
from berth.model.gangs.pod_group import PodGroup
from berth.model.gangs.succeeded import SucceededPod
from berth.model.hold import Hold, HoldState
from berth.model.kinds import GROUP_KINDS, NODES, SUCCEEDED_PODS, Kind
from berth.model.quantity import Amounts
from berth.model.requests.booking import OPEN
from berth.placement.arrays import ABSENT, Mask
from berth.placement.indexes import Index
from berth.placement.snapshot import Snapshot, View


class Members(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._holds = Index[str, str, Hold]()
        self._succeeded = Index[str, str, SucceededPod]()
        for uid, pod in snapshot.objects(SUCCEEDED_PODS).items():
            self.object_changed(SUCCEEDED_PODS, uid, None, pod)

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        if (member := hold.pod.shape.gang) and not hold.pod.terminating:
            self._holds.set(member.key, hold.id, hold if sign > 0 else None)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if isinstance(old, SucceededPod) and old.gang:
            self._succeeded.set(old.gang.key, key, None)
        if isinstance(new, SucceededPod) and new.gang:
            self._succeeded.set(new.gang.key, key, new)

    def placed(self, key: str) -> list[Hold]:
        """Those that are bound or being bound, and are not being deleted."""
        done = self._succeeded.members(key)  # the two kinds' events are not ordered against each other
        return [
            hold
            for hold in self._holds.values(key)
            if hold.state is not HoldState.SLOT and not hold.id.startswith(OPEN) and hold.id not in done
        ]

    def succeeded(self, key: str) -> Collection[SucceededPod]:
        return self._succeeded.values(key)

    def domain_for(self, member: Membership) -> str | None:
        """The domain that the pod must share with other members, if any of those has room."""
        nodes, label = self.snapshot.objects(NODES), member.topology.required
        for hold in self._holds.values(member.key) if label else ():
            other, node = hold.pod.shape.gang, nodes.get(hold.node)
            if other and share_a_domain(member, other) and node and label in node.labels:
                return node.labels[label]
        return None


class SizedGroups(View):
    """The `minResources` of each PodGroup that has a minimum of 1, by its gang's key."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.wanted: dict[str, Amounts] = {}
        for kind in GROUP_KINDS.values():
            for title, group in snapshot.objects(kind).items():
                self.object_changed(kind, title, None, group)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        for source in (source for source, each in GROUP_KINDS.items() if each is kind):
            namespace, _, name = key.partition("/")
            gang = GangName(namespace, source, name).key
            self.wanted.pop(gang, None)
            if isinstance(new, PodGroup) and new.min_resources:
                self.wanted[gang] = new.min_resources


def share_a_domain(one: Membership, other: Membership) -> bool:
    this, that = one.topology, other.topology
    return (one.key, this.required, this.pod_set_group_name) == (
        other.key,
        that.required,
        that.pod_set_group_name,
    )


def domains_around(snapshot: Snapshot, nodes: Iterable[str], labels: Iterable[str]) -> Mask:
    """These nodes, and those that share a value of any of the labels with one of them."""
    found = these = snapshot.nodes.named(nodes)
    for label in labels:
        codes = snapshot.nodes.label(label).codes
        found = found | np.isin(codes, codes[these & (codes != ABSENT)])
    return found & snapshot.nodes.present
