"""Does by hand what the PV controller and a provisioner would, which the sandbox does not run."""

from tests.support.waiting import eventually
from tests.volumes.objects import BOUND, SELECTED_NODE, create, volume

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"


def claimant(cluster, volume_name):
    return cluster.get(VOLUME, volume_name)["spec"].get("claimRef", {}).get("name")


def selected_node(cluster, claim):
    return cluster.get(CLAIM, claim)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def bind_claim(cluster, claim, volume_name):
    cluster.patch(CLAIM, claim, {"metadata": {"annotations": BOUND}, "spec": {"volumeName": volume_name}})


def finish_binding(cluster, volume_name):
    """Waits for the volume to name a claim, and binds that claim."""
    bind_claim(cluster, eventually(lambda: claimant(cluster, volume_name)), volume_name)


def provision(cluster, claim, on=None):
    """Waits for a node to be selected, and makes a volume there."""
    node = eventually(lambda: selected_node(cluster, claim))
    create(cluster, volume(f"for-{claim}", of="fast", on=on or node, claimed_by=claim))
    bind_claim(cluster, claim, f"for-{claim}")
    return node
