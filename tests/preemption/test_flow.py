"""Preemption on a real API server. With no kubelet, a victim stays terminating until the test ends it."""

import pytest

from berth.model.hold import HoldState, hold_for
from berth.model.pod import Pod
from berth.placement.placer import Placement
from berth_cli.sandbox.objects import node
from state import ledger
from state.queue import POD_QUEUE
from tests.preemption.objects import ranked
from tests.preemption.steps import WAITING, nominated, refusal, start_waiting, take, terminating
from tests.requests.helpers import answer, ask, slots
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("ranks")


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


def test_a_nomination_that_no_longer_helps_is_cleared(cluster, berth):
    start_waiting(cluster, berth)
    for name in "ba":
        cluster.patch("Node", name, {"spec": {"unschedulable": True}})
    eventually(lambda: not nominated(cluster, "urgent"))
    assert not berth.snapshot().nominations
    assert terminating(cluster) == {"victim"}


def test_a_higher_pod_takes_the_node_and_the_displaced_one_looks_elsewhere(cluster, berth):
    start_waiting(cluster, berth)
    cluster.create(ranked("boss", 4, "top"))
    eventually(lambda: (nominated(cluster, "boss"), nominated(cluster, "urgent")) == ("a", "b"))
    [other] = eventually(lambda: terminating(cluster) - {"victim"})
    # In this order: were b to free up first, boss would rightly take it.
    cluster.delete("Pod", "victim")
    eventually(lambda: cluster.node_of("boss"))
    cluster.delete("Pod", other)
    eventually(lambda: cluster.placements() == {"boss": "a", "urgent": "b"})


def test_a_terminating_preemptor_gives_its_room_up(cluster, berth):
    start_waiting(cluster, berth)
    cluster.patch("Pod", "urgent", {"metadata": {"finalizers": ["example.test/stay"]}})
    cluster.delete("Pod", "urgent")
    cluster.create(ranked("small", 1, "low"))
    eventually(lambda: cluster.node_of("small") == "a")


def test_a_pod_being_bound_is_preempted_only_once_it_is_bound(cluster, berth, kubelet):
    cluster.create(node("a"))
    berth.start()
    with berth.holding("pods"):
        cluster.create(ranked("victim", 4, "low"))
        batch = take(berth, POD_QUEUE)
        hold = hold_for(Pod.decode(batch.items[0].body), "a", HoldState.BINDING)
        assert ledger.commit(
            berth.host.store(), batch.owner, berth.snapshot().position, [Placement(hold, False)]
        )
    cluster.create(ranked("urgent", 4, "high"))
    eventually(lambda: "No preemption victims found" in refusal(cluster, "urgent"))
    eventually(lambda: berth.status().queues["pods"].parked)
    cluster.bind("victim", "a")
    eventually(lambda: cluster.placements() == {"urgent": "a"})


def test_booked_room_is_never_preempted_and_a_consumer_beyond_it_preempts_like_any_pod(cluster, berth):
    cluster.create_all([node("a"), ranked("victim", 2, "mid", "a")])
    berth.start()
    ask(cluster, "train", 1, cpu=2)
    answer(cluster, "train")
    cluster.create(ranked("boss", 4, "top"))
    eventually(
        lambda: refusal(cluster, "boss").endswith("preemption: 0/1 nodes are available: 1 Insufficient cpu.")
    )
    assert (slots(berth), terminating(cluster)) == ({"a": 1}, set())

    cluster.delete("Pod", "boss")
    cluster.create(ranked("booked", 2, "high", consumes="train"))
    eventually(lambda: cluster.node_of("booked"))
    assert terminating(cluster) == set()
    cluster.create(ranked("extra", 2, "high", consumes="train"))
    eventually(lambda: terminating(cluster) == {"victim"})
    cluster.delete("Pod", "victim")
    eventually(lambda: cluster.placements() == {"booked": "a", "extra": "a"})
