"""The nodes that a sandbox starts with: alike ones, or copies of those in a saved cluster."""

from collections.abc import Sequence

from berth.errors import UserError
from berth_cli.manifests.objects import MOST_CLUSTER_MIB, Reader
from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Client, Manifest, Refused

_ZONES = "abc"
# Not its owners, whose absence would get it collected, nor its addresses, which `kubectl logs` would dial.
_COPIED = {
    "metadata": ("name", "labels", "annotations"),
    "spec": ("taints", "unschedulable"),
    "status": ("allocatable", "capacity", "conditions", "declaredFeatures", "images", "nodeInfo"),
}


def alike_nodes(count: int) -> list[Manifest]:
    return [
        objects.node(f"node-{n}", 8, "32Gi", zone=f"zone-{_ZONES[n % len(_ZONES)]}") for n in range(count)
    ]


def saved_nodes(paths: Sequence[str]) -> list[Manifest]:
    """The nodes of the files that `berth plan --cluster` reads. Their other objects are left out."""
    documents = Reader("default", MOST_CLUSTER_MIB).read(paths)
    found = {
        each.raw["metadata"]["name"]: _copy(each.raw) for each in documents if each.raw["kind"] == "Node"
    }
    if not found:
        raise UserError(f"{', '.join(paths)}: no Node; save the output of `kubectl get nodes -o yaml`")
    return list(found.values())


def create_nodes(client: Client, nodes: Sequence[Manifest]) -> None:
    try:
        client.create_all(nodes)
    except Refused as refusal:
        raise UserError(f"the API server refuses a node: {refusal.cause}") from None


def _copy(node: Manifest) -> Manifest:
    parts = {
        part: {key: value for key, value in node.get(part, {}).items() if key in keys}
        for part, keys in _COPIED.items()
    }
    status = parts["status"]
    status.setdefault("capacity", status.get("allocatable", {}))
    if not any(each.get("type") == "Ready" for each in status.setdefault("conditions", [])):
        status["conditions"].append({"type": "Ready", "status": "True", "reason": "KubeletReady"})
    return {"apiVersion": "v1", "kind": "Node", **parts}
