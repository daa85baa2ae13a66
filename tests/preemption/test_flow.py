"""Preemption on a real API server. With no kubelet, a victim stays terminating until the test ends it."""

import pytest

from berth_cli.sandbox.objects import node
from tests.preemption.objects import priority_classes, ranked
from tests.support.waiting import eventually

WAITING = "preemption: not eligible due to a terminating pod on the nominated node."


@pytest.fixture
def cluster(cluster):
    cluster.create_all(priority_classes())
    return cluster


def terminating(cluster):
    return {
        each["metadata"]["name"] for each in cluster.list("Pod") if "deletionTimestamp" in each["metadata"]
    }


def nominated(cluster, name):
    return cluster.get("Pod", name)["status"].get("nominatedNodeName")


def refusal(cluster, name):
    return cluster.condition("Pod", name, "PodScheduled").get("message", "")


def test_a_victim_is_told_and_its_room_is_kept_for_the_preemptor(cluster, berth):
    cluster.create_all([node("a", 4), ranked("victim", 2, "low", "a", scheduler="other")])
    berth.start()
    uid = cluster.create(ranked("urgent", 4, "high"))["metadata"]["uid"]

    eventually(lambda: terminating(cluster) == {"victim"})
    assert nominated(cluster, "urgent") == "a"
    assert cluster.get("Pod", "victim")["metadata"]["deletionGracePeriodSeconds"] == 30
    condition = cluster.condition("Pod", "victim", "DisruptionTarget")
    assert (condition["status"], condition["reason"], condition["message"]) == (
        "True",
        "PreemptionByScheduler",
        "berth: preempting to accommodate a higher priority pod",
    )
    [event] = eventually(lambda: cluster.events("victim"))
    assert (event["reason"], event["message"], event["reportingComponent"]) == (
        "Preempted",
        f"Preempted by pod {uid} on node a",
        "berth",
    )
    eventually(lambda: refusal(cluster, "urgent").endswith(WAITING))

    cluster.create(ranked("small", 1, "low"))
    eventually(lambda: "Insufficient cpu" in refusal(cluster, "small"))
    cluster.delete("Pod", "victim")
    eventually(lambda: cluster.placements() == {"urgent": "a"})
    assert not berth.snapshot().nominations
