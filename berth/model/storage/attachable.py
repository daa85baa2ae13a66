"""Names a disk as its CSI driver would, whether it is declared through CSI or an in-tree plugin."""

from typing import NamedTuple

from berth.model.base import Raw


class Attachable(NamedTuple):
    driver: str
    handle: str


class _Plugin(NamedTuple):
    source: str
    id_field: str
    driver: str


_IN_TREE = {
    "kubernetes.io/aws-ebs": _Plugin("awsElasticBlockStore", "volumeID", "ebs.csi.aws.com"),
    "kubernetes.io/azure-disk": _Plugin("azureDisk", "diskURI", "disk.csi.azure.com"),
    "kubernetes.io/cinder": _Plugin("cinder", "volumeID", "cinder.csi.openstack.org"),
    "kubernetes.io/gce-pd": _Plugin("gcePersistentDisk", "pdName", "pd.csi.storage.gke.io"),
    "kubernetes.io/portworx-volume": _Plugin("portworxVolume", "volumeID", "pxd.portworx.com"),
}


def migrated(sources: Raw) -> Attachable | None:
    """The in-tree disk of a pod's volume or a PersistentVolume's spec, if a CSI driver now serves it."""
    for plugin in _IN_TREE.values():
        if source := sources.get(plugin.source):
            handle = source[plugin.id_field]
            return Attachable(
                plugin.driver, handle.rpartition("/")[2] if handle.startswith("aws://") else handle
            )
    return None


def driver_of(provisioner: str) -> str:
    return _IN_TREE[provisioner].driver if provisioner in _IN_TREE else provisioner
