"""Recognises the pods that come with a node: those of DaemonSets, and static pods."""

from berth.model.base import Raw, controller_of

_MIRROR = "kubernetes.io/config.mirror"
_DECLARED = "cluster-autoscaler.kubernetes.io/daemonset-pod"


def daemon_name(kind: str, name: str) -> str:
    return f"{kind}/{name}"


def cut_daemon(metadata: Raw, node: str) -> str:
    """What such a pod has in common with its like on other nodes of its namespace. Empty for other pods."""
    annotations = metadata.get("annotations") or {}
    owner = controller_of(metadata)
    kind = owner.get("kind", "")
    if node and (kind == "Node" or _MIRROR in annotations):
        # The kubelet appends its node's name to that in the manifest.
        return daemon_name("static", metadata.get("name", "").removesuffix(f"-{node}"))
    if owner and (kind == "DaemonSet" or annotations.get(_DECLARED) == "true"):
        return daemon_name(kind, owner.get("name", ""))
    return ""
