"""Nodes that do not exist yet, as they will be once their DaemonSets run."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from berth.model.base import Raw, qualified
from berth.model.hold import HoldState, hold_for
from berth.model.kinds import NODES
from berth.model.node import Node, Taint
from berth.model.node_group import NodeGroup
from berth.model.pod import UNREADABLE, Pod
from berth.model.requests.template import PodTemplate
from berth.placement.arrays import Mask
from berth.placement.bookings.pod_sets import defaults_in, template_shape
from berth.placement.matching import barred, wanted_by
from berth.placement.nominees import copies_fitting
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time

HOSTNAME = "kubernetes.io/hostname"
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "DeletionCandidateOfClusterAutoscaler",
    "ToBeDeletedByClusterAutoscaler",
)


class Template(NamedTuple):
    group: str
    node: Node
    daemons: tuple[Pod, ...] = ()

    def add(self, snapshot: Snapshot, number: int) -> str:
        """Puts one more such node in the snapshot, under a name that no real node can have."""
        check_time()
        name = f"{self.group}#{number}"
        node = self.node.model_copy(update={"name": name, "labels": self.node.labels | {HOSTNAME: name}})
        snapshot.put_object(NODES, name, node)
        for pod in self.daemons:
            _put_daemon(snapshot, pod, name)
        return name


def lasting_taints(node: Node) -> tuple[Taint, ...]:
    """Those that a new node like it would have too."""
    return tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS))


def template_of(snapshot: Snapshot, group: NodeGroup, daemons: Sequence[Pod]) -> Template | None:
    """A healthy member shows best what the next node will be like. Failing that, the provider's word."""
    members = (snapshot.objects(NODES).get(each.node) for each in group.members)
    healthy = [node for node in members if node and node.ready and not node.unschedulable]
    # A member that has only just come may have yet to report its devices.
    model = max(healthy, key=lambda node: sum(map(bool, node.allocatable.values())), default=group.template)
    if model is None:
        return None
    promised = group.template.allocatable if group.template else {}
    node = Node(
        name=group.name,
        labels=model.labels,
        taints=lasting_taints(model),
        ready=True,
        allocatable=promised | {name: amount for name, amount in model.allocatable.items() if amount},
    )
    with snapshot.what_if():
        row = snapshot.nodes.row_of[Template(group.name, node).add(snapshot, 0)]
        return Template(group.name, node, tuple(pod for pod in daemons if _daemon_nodes(snapshot, pod)[row]))


def daemon_templates(daemon_sets: Iterable[Raw]) -> dict[str, PodTemplate]:
    """By namespace and name."""
    templates = {}
    for raw in daemon_sets:
        with suppress(*UNREADABLE):
            template = PodTemplate.cut({"metadata": raw["metadata"], "template": raw["spec"]["template"]})
            templates[qualified(template.namespace, raw["metadata"]["name"])] = template
    return templates


def daemon_pods(snapshot: Snapshot, daemon_sets: Mapping[str, PodTemplate]) -> list[Pod]:
    """A pod of each DaemonSet, less those whose pods the API server would refuse."""
    pods = []
    for key, template in daemon_sets.items():
        check_time()
        with suppress(*UNREADABLE):
            shape = template_shape(template, defaults_in(snapshot, template.namespace))
            pods.append(Pod(uid=key, name=key.partition("/")[2], shape=shape))
    return pods


def expect_daemons(snapshot: Snapshot, nodes: Sequence[Node], daemons: Sequence[Pod]) -> None:
    """Charges new nodes for the daemons that are still to come, as most do only once a node is Ready.

    Their scheduler knows nothing of bookings, so they would overfill one. Use it inside `what_if`.
    """
    for pod in daemons:
        suits = _daemon_nodes(snapshot, pod) & (copies_fitting(snapshot, pod) > 0)
        for node in nodes:
            check_time()
            row = snapshot.nodes.row_of[node.name]
            present = (hold.pod.shape for hold in snapshot.holds_at.get(row, {}).values())
            if suits[row] and not any(
                each.namespace == pod.namespace and pod.shape.labels.items() <= each.labels.items()
                for each in present
            ):
                _put_daemon(snapshot, pod, node.name)


def _daemon_nodes(snapshot: Snapshot, pod: Pod) -> Mask:
    """Where the DaemonSet controller makes such a pod. It asks no scheduler, so no rule applies."""
    return wanted_by(snapshot.nodes, pod.shape) & ~barred(snapshot.nodes, pod.shape.tolerations)


def _put_daemon(snapshot: Snapshot, daemon: Pod, node: str) -> None:
    copy = daemon._replace(uid=f"{node}/{daemon.uid}")
    snapshot.put_hold(hold_for(copy, node, HoldState.BOUND))
