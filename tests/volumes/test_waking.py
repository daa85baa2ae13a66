"""A pod parked by a volume rule is woken by each change that cures it, with the safety sweep off."""

import pytest

from berth_cli.sandbox.objects import ZONE, node
from tests.flow.steps import refusal
from tests.support.waiting import eventually
from tests.volumes.controller import CLAIM, VOLUME, bind_claim, finish_binding, provision
from tests.volumes.objects import (
    DRIVER,
    attachment,
    bound,
    capacity,
    claim,
    create,
    csi_driver,
    csi_node,
    ephemeral,
    owned_by,
    storage_class,
    volume,
)
from tests.volumes.pods import user

FAST = storage_class("fast", DRIVER)
DISK = {"gcePersistentDisk": {"pdName": "d"}}
NO_VOLUME = "didn't find available persistent volumes"
TRACKED = [FAST, csi_driver(storageCapacity=True), claim("x", of="fast"), capacity("room", "1Mi", on="a")]
FULL = [*bound("x"), *bound("y"), csi_node("a", 1)]


def creating(*manifests):
    return lambda cluster: create(cluster, *manifests)


def deleting(kind, name):
    return lambda cluster: cluster.delete(kind, name)


def patching(kind, name, changes):
    return lambda cluster: cluster.patch(kind, name, changes)


def provisioning(cluster):
    provision(cluster, "x")


def binding(cluster):
    finish_binding(cluster, "v")


def making_the_ephemeral_claim(cluster):
    owner = owned_by("p", cluster.get("Pod", "p")["metadata"]["uid"])
    create(cluster, claim("p-v0", metadata=owner))


CASES = {
    "the claim is made": (bound("x")[1:], "x", '"x" not found', [creating(bound("x")[0])]),
    "the disk's user leaves": (
        [user("q", DISK, node="a")],
        DISK,
        "no available disk",
        [deleting("Pod", "q")],
    ),
    "the exclusive claim's user leaves": (
        [*bound("x", modes=["ReadWriteOncePod"]), user("q", "x", node="a")],
        "x",
        "ReadWriteOncePod",
        [deleting("Pod", "q")],
    ),
    "a pod with a volume leaves": (
        [*FULL, user("q", "y", node="a")],
        "x",
        "max volume",
        [deleting("Pod", "q")],
    ),
    "the limit is lifted": ([*FULL, user("q", "y", node="a")], "x", "max volume", [deleting("CSINode", "a")]),
    "the immediate claim is bound": (
        [claim("x", of=""), volume("v", of="")],
        "x",
        "unbound immediate",
        [lambda cluster: bind_claim(cluster, "x", "v")],
    ),
    "the class is made": ([claim("x", of="fast")], "x", "unbound immediate", [creating(FAST), provisioning]),
    "the volume's node comes": (bound("x", on="b"), "x", "node affinity", [creating(node("b"))]),
    "a volume becomes available": (
        [storage_class(), claim("x")],
        "x",
        NO_VOLUME,
        [creating(volume("v", on="a")), binding],
    ),
    "the ephemeral claim is made": (
        [storage_class(), volume("v")],
        ephemeral(),
        "ephemeral volume controller",
        [making_the_ephemeral_claim, binding],
    ),
    "capacity grows": (
        TRACKED,
        "x",
        "enough free storage",
        [patching("CSIStorageCapacity", "room", {"capacity": "1Gi"}), provisioning],
    ),
    "the driver stops tracking capacity": (
        TRACKED,
        "x",
        "enough free storage",
        [patching("CSIDriver", DRIVER, {"spec": {"storageCapacity": False}}), provisioning],
    ),
    "the claim is freed from another node": (
        [FAST, claim("x", of="fast", selected="gone")],
        "x",
        NO_VOLUME,
        [patching(CLAIM, "x", {"metadata": {"annotations": None}}), provisioning],
    ),
    "the bound volume appears": (bound("x")[:1], "x", 'volume "x" not found', [creating(bound("x")[1])]),
    "the volume's zone changes": (
        bound("x", labels={ZONE: "west"}),
        "x",
        "volume zone",
        [patching(VOLUME, "x", {"metadata": {"labels": {ZONE: "east"}}})],
    ),
    "the node's zone changes": (
        bound("x", labels={ZONE: "west"}),
        "x",
        "volume zone",
        [patching("Node", "a", {"metadata": {"labels": {ZONE: "west"}}})],
    ),
}


@pytest.mark.parametrize(("objects", "source", "reason", "steps"), CASES.values(), ids=CASES)
def test_a_parked_pod_is_bound_when(cluster, berth, objects, source, reason, steps):
    create(cluster, node("a", zone="east"), *objects, user("p", source))
    berth.start()
    eventually(lambda: reason in refusal(cluster, "p"))

    for step in steps:
        step(cluster)

    eventually(lambda: cluster.node_of("p"))


def test_an_attachment_that_outlives_its_pod_keeps_its_place_until_it_goes(cluster, berth):
    """kubernetes/kubernetes#126502"""
    create(cluster, node("a"), *FULL, attachment("y", "a"), user("q", "y", node="a"))
    berth.start()
    cluster.delete("Pod", "q")
    eventually(lambda: not berth.snapshot().holds)
    cluster.create(user("p", "x"))
    eventually(lambda: "exceed max volume count" in refusal(cluster, "p"))

    cluster.delete("VolumeAttachment", "y-on-a")

    eventually(lambda: cluster.node_of("p"))


def test_a_new_node_takes_no_volume_of_an_awaited_driver_until_its_limit_is_known(cluster, berth):
    """kubernetes/kubernetes#95911"""
    create(cluster, csi_driver(annotations={"berth/wait-for-driver": "true"}))
    for name in "xyz":
        create(cluster, *bound(name), user(name, name))
    berth.start()
    cluster.create(node("a"))
    eventually(lambda: all("CSI driver is not installed" in refusal(cluster, name) for name in "xyz"))

    cluster.create(csi_node("a", 1))

    eventually(lambda: sum("exceed max volume count" in refusal(cluster, name) for name in "xyz") == 2)
    assert len(eventually(cluster.placements)) == 1


def test_a_pod_is_told_of_its_next_missing_claim(cluster, berth):
    create(cluster, node("a"), user("p", "data-0", "data-1"))
    berth.start()
    eventually(lambda: '"data-0" not found' in refusal(cluster, "p"))

    create(cluster, *bound("data-0"))

    eventually(lambda: '"data-1" not found' in refusal(cluster, "p"))
