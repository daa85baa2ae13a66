from collections import Counter

from berth_cli.sandbox.objects import node, pod
from tests.flow.steps import refusal
from tests.support.waiting import eventually


def test_a_pod_waits_with_its_reason_and_is_bound_when_room_frees(cluster, berth):
    cluster.create_all([node("a", cpu=2), pod("other", 2, node="a", scheduler="default-scheduler")])
    berth.start()
    cluster.create(pod("ours", 1))

    assert eventually(lambda: refusal(cluster, "ours")).startswith(
        "0/1 nodes are available: 1 Insufficient cpu."
    )
    cluster.patch_status("Pod", "other", {"phase": "Succeeded"})

    assert eventually(lambda: cluster.node_of("ours")) == "a"
    eventually(
        lambda: {each["reason"] for each in cluster.events("ours")} == {"FailedScheduling", "Scheduled"}
    )


def test_two_replicas_fill_the_cluster_exactly(cluster, replicas):
    cluster.create_all([node(f"n{index}", cpu=8) for index in range(50)])
    for replica in [replicas.start(workers=2, batch_size=32), replicas.start(workers=2, batch_size=32)]:
        replica.wait_ready()
    cluster.create_all([pod(f"p{index}", 1) for index in range(600)])

    def verdicts():
        conditions = [each["status"].get("conditions") or [{}] for each in cluster.list("Pod")]
        return Counter(each[0].get("status") for each in conditions)

    eventually(lambda: verdicts() == {"True": 400, "False": 200})
    assert set(Counter(cluster.placements().values()).values()) == {8}
