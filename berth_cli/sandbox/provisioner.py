"""A stand-in for every StorageClass's provisioner. Its volumes hold no data.

Berth chooses the node and the real volume controller binds the claim. This makes the volume in between.
"""

import contextlib
from collections.abc import Iterator

from berth_cli.sandbox.client import Client, Manifest
from berth_cli.sandbox.controller import Controller
from berth_cli.sandbox.objects import HOST, ZONE

DRIVER = "volumes.sandbox.berth"
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_DEFAULT_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": DRIVER,
    "volumeBindingMode": "WaitForFirstConsumer",
}


@contextlib.contextmanager
def provisioner(client: Client) -> Iterator[None]:
    """Creates the default StorageClass, and provisions and deletes volumes until the block ends."""
    client.create(_DEFAULT_CLASS)
    with _Creator(client, "/api/v1/persistentvolumeclaims"), _Deleter(client, "/api/v1/persistentvolumes"):
        yield


class _Creator(Controller):
    def reconcile(self, item: Manifest) -> None:
        metadata, spec = item["metadata"], item["spec"]
        annotations = metadata.get("annotations", {})
        if spec.get("volumeName") or _PROVISIONER not in annotations or "deletionTimestamp" in metadata:
            return
        storage_class = self.client.get("StorageClass", spec.get("storageClassName", ""))
        name = f"pvc-{metadata['uid']}"
        volume = {
            "capacity": spec["resources"]["requests"],
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            **{key: spec.get(key) for key in ("accessModes", "storageClassName", "volumeMode")},
        }
        if node := annotations.get(_SELECTED_NODE):
            volume["nodeAffinity"] = _reach(self.client.get("Node", node))
        elif storage_class["volumeBindingMode"] == "WaitForFirstConsumer":
            return
        own = {"name": name, "annotations": {_PROVISIONED_BY: annotations[_PROVISIONER]}}
        self.client.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": own, "spec": volume})


class _Deleter(Controller):
    def reconcile(self, item: Manifest) -> None:
        metadata, spec = item["metadata"], item["spec"]
        is_unwanted = (
            item["status"]["phase"] == "Released" and spec["persistentVolumeReclaimPolicy"] == "Delete"
        )
        if (
            is_unwanted
            and spec.get("csi", {}).get("driver") == DRIVER
            and "deletionTimestamp" not in metadata
        ):
            options = {"preconditions": {"resourceVersion": metadata["resourceVersion"]}}
            self.client.call("DELETE", self.client.path("PersistentVolume", metadata["name"]), options)


def _reach(node: Manifest) -> Manifest | None:
    """A volume can be mounted in its node's zone or, if the node has none, on that node."""
    labels = node["metadata"].get("labels", {})
    for key in (ZONE, HOST):
        if key in labels:
            term = {"matchExpressions": [{"key": key, "operator": "In", "values": [labels[key]]}]}
            return {"required": {"nodeSelectorTerms": [term]}}
    return None
