"""Tells the taints that a node is meant to have from those that come and go by themselves."""

from collections.abc import Collection, Iterable, Sequence

from berth.model.constraints import Toleration
from berth.model.node import Node, Taint

_STARTUP_PREFIXES = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/not-ready",
    "karpenter.sh/unregistered",
)
_STARTUP_SUFFIX = "/agent-not-ready"  # Cilium's, and those of several CSI drivers
_STATUS_PREFIXES = (
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "DeletionCandidateOfClusterAutoscaler",
    "ToBeDeletedByClusterAutoscaler",
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "karpenter.sh/disrupt",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
)


def is_starting(node: Node, startup_keys: Collection[str]) -> bool:
    """`startup_keys` are the cluster's own start-up taints, beside the well-known ones."""
    return not node.ready or any(_is_startup(taint, startup_keys) for taint in node.taints)


def lasting_taints(node: Node, startup_keys: Collection[str]) -> tuple[Taint, ...]:
    """Those that a node like it has once it has started, and while it is well."""
    return tuple(
        taint
        for taint in node.taints
        if not (_is_startup(taint, startup_keys) or taint.key.startswith(_STATUS_PREFIXES))
    )


def untolerated_taint(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> Taint | None:
    """The first that keeps such a pod off its node."""
    barring = (taint for taint in taints if taint.effect != "PreferNoSchedule")
    return next((taint for taint in barring if not any(each.tolerates(taint) for each in tolerations)), None)


def _is_startup(taint: Taint, keys: Collection[str]) -> bool:
    return taint.key in keys or taint.key.startswith(_STARTUP_PREFIXES) or taint.key.endswith(_STARTUP_SUFFIX)
