"""A ProvisioningRequest books volumes along with nodes."""

from berth_cli.sandbox.objects import node, pod_template, request
from tests.support.waiting import eventually
from tests.volumes.controller import finish_binding
from tests.volumes.objects import claim, create, ephemeral, mounts, owned_by, storage_class, volume
from tests.volumes.pods import user


def test_a_booked_volume_is_kept_for_the_ephemeral_claim_of_the_requests_pod(cluster, berth):
    def provisioned(name):
        return cluster.condition("ProvisioningRequest", name, "Provisioned").get("status")

    create(cluster, node("a"), node("b"), storage_class(), volume("v", on="b"), claim("x"))
    create(cluster, pod_template("scratch", volumes=mounts(ephemeral())), request("two", {"scratch": 2}))
    berth.start()
    assert eventually(lambda: provisioned("two")) == "False"
    cluster.create(request("one", {"scratch": 1}))
    assert eventually(lambda: provisioned("one")) == "True"

    cluster.create(user("stranger", "x"))
    eventually(
        lambda: "didn't find available" in cluster.condition("Pod", "stranger", "PodScheduled")["message"]
    )
    consumer = cluster.create(user("p", ephemeral(), consumes="one"))
    cluster.create(claim("p-v0", metadata=owned_by("p", consumer["metadata"]["uid"])))
    finish_binding(cluster, "v")

    assert eventually(cluster.placements) == {"p": "b"}
