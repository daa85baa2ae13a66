"""An atomic request from its order to its nodes, on a real API server. The test plays Cluster API."""

import orjson

from berth.kube.api import MERGE_PATCH
from berth.kube.providers.sandbox import sandbox_group
from berth.model.requests.order import ORDER
from berth_cli.sandbox.objects import node, pod
from state.history import read_history
from tests.requests.helpers import KIND, QUICK_REBUILD, answer, conditions, recorded, refused, slots
from tests.scale_up.helpers import ask, at_rest, order, targets, told
from tests.support.waiting import eventually

CAPI = {"provider": "cluster-api"}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def starting(name, **shape):
    return node(name, **shape) | {"status": node(name, **shape)["status"] | {"conditions": []}}


def has_seen(berth, name):
    eventually(lambda: name in berth.snapshot().nodes.row_of)
    at_rest(berth)


def test_free_room_and_new_nodes_are_held_until_all_are_ready(cluster, berth, capi):
    """kubernetes/autoscaler#6849, its variant, and #6855."""
    capi.group("workers")
    cluster.create(node("old"))
    berth.start(**CAPI)
    ask(cluster, "train", 3)
    eventually(lambda: capi.size("workers") == 2)
    assert (targets(cluster, "train"), recorded(cluster, "train")) == ({"workers": 2}, {"old": 1, "": 2})
    cluster.create(pod("stranger", 1))
    refused(cluster, "stranger")

    cluster.create(node("first"))
    cluster.create(starting("second"))
    has_seen(berth, "second")
    assert conditions(cluster, "train")["Provisioned"] == "False"
    assert not cluster.placements()

    cluster.patch_status("Node", "second", READY)
    assert answer(cluster, "train")["reason"] == "CapacityIsProvisioned"
    assert recorded(cluster, "train") == {"old": 1, "first": 1, "second": 1}
    eventually(lambda: not capi.journal("workers") and not berth.snapshot().nominations)
    cluster.create_all(pod(f"own-{number}", 4, consumes="train") for number in range(3))
    eventually(lambda: len(cluster.placements()) == 3)
    assert not cluster.node_of("stranger")
    assert (capi.size("workers"), capi.resizes("workers")) == (2, 1)
    delivered, ordered = read_history(berth.host.store(), topics=["order"])
    assert ordered.message == "Ordered 2 nodes of MachineDeployment/default/workers"
    assert delivered.reason == "Delivered"


def test_a_node_that_no_order_can_use_is_open_to_all(cluster, berth, capi):
    capi.group("gpus", cpu="32", **{"gpu-count": "8"})
    berth.start(**CAPI)
    ask(cluster, "train", 1, template={"resources": {"nvidia.com/gpu": 8}})
    eventually(lambda: capi.size("gpus") == 1)
    cluster.create(pod("stranger", 1))
    cluster.create(node("ordered", 32))  # its device plugin has yet to report
    cluster.create(node("unrelated", 2))
    assert eventually(lambda: cluster.node_of("stranger")) == "unrelated"
    cluster.patch_status("Node", "ordered", {"allocatable": {"nvidia.com/gpu": "8"}})
    answer(cluster, "train")


def test_limits_bar_an_order_but_not_free_room(cluster, berth, capi):
    """kubernetes/autoscaler#6849 and #7688."""
    capi.group("workers", 1, largest=3)
    capi.machine("workers", "only")
    cluster.create(pod("busy", 3, node="only"))
    berth.start(**CAPI)
    ask(cluster, "large", 3)
    told(cluster, "large", "MachineDeployment/default/workers has 1 of at most 3 nodes")
    ask(cluster, "small", 1, 1)
    assert answer(cluster, "small")["reason"] == "CapacityIsFound"
    assert (capi.resizes("workers"), order(cluster, "large")) == (0, {})


def test_a_late_watch_makes_one_order(cluster, berth, capi):
    """kubernetes/autoscaler#9842."""
    capi.group("workers")
    berth.start(**CAPI)
    with berth.holding("requests"):
        ask(cluster, "train", 1)
        eventually(lambda: berth.status().queues["requests"].active)
        with berth.holding("ingest:provisioningrequests"):
            first = eventually(lambda: berth.answer("requests") and order(cluster, "train"))
            cluster.create(node("tiny", 1))  # wakes the request, of which Berth still has the first version
            eventually(lambda: "waiting" in berth.answer("requests"))
            assert order(cluster, "train") == first
    eventually(lambda: capi.size("workers") == 1)
    capi.machine("workers", "new")
    answer(cluster, "train")
    assert (slots(berth), capi.resizes("workers")) == ({"new": 1}, 1)


def test_nodes_that_come_too_late_are_taken_back_and_another_group_is_tried(cluster, berth, capi):
    capi.group("cheap", 1)
    capi.machine("cheap", "old")
    cluster.create(pod("busy", 4, node="old"))
    capi.group("dear", cpu="5")
    berth.start(**CAPI)
    with berth.holding("requests"):
        ask(cluster, "train", 2)
        eventually(lambda: berth.answer("requests") and order(cluster, "train"))
        eventually(lambda: capi.size("cheap") == 3)
        capi.machine("cheap", "came")
        capi.machine("cheap", "stuck", registered=False)
        eventually(lambda: "came" in berth.snapshot().nodes.row_of)
        overdue = (placed := order(cluster, "train")) | {"deadline": placed["created"]}
        status = {"status": {"provisioningClassDetails": {ORDER: orjson.dumps(overdue).decode()}}}
        cluster.call("PATCH", f"{cluster.path(KIND, 'train')}/status", status, MERGE_PATCH)
    eventually(lambda: capi.resizes("dear"))
    eventually(lambda: (capi.size("cheap"), capi.journal("cheap")["failures"]) == (1, 1))
    assert capi.doomed() == {"came", "stuck"}
    assert "came" not in slots(berth)


def test_deleting_a_request_takes_back_only_its_own_nodes(cluster, berth, capi):
    capi.group("workers", 2)
    berth.start(**CAPI)
    ask(cluster, "one", 2)
    eventually(lambda: capi.size("workers") == 4)
    ask(cluster, "two", 3)
    eventually(lambda: capi.size("workers") == 7)
    cluster.delete(KIND, "one")
    eventually(lambda: capi.size("workers") == 5)
    cluster.delete(KIND, "two")
    eventually(lambda: not capi.journal("workers"))
    assert capi.size("workers") == 2


def test_a_request_that_fails_or_finds_freed_room_gives_its_order_back(cluster, berth, capi):
    capi.group("workers")
    cluster.create_all([node("old", 2), pod("busy", 2, node="old")])
    berth.start(**CAPI)
    ask(cluster, "hurried", 2)
    eventually(lambda: capi.resizes("workers"))
    cluster.patch(KIND, "hurried", {"spec": {"parameters": {"ValidUntilSeconds": "1"}}})
    answer(cluster, "hurried", "Failed")
    eventually(lambda: capi.size("workers") == 0)

    ask(cluster, "lucky", 1, 2)
    eventually(lambda: capi.size("workers") == 1)
    cluster.delete("Pod", "busy")
    assert answer(cluster, "lucky")["reason"] == "CapacityIsFound"
    eventually(lambda: capi.size("workers") == 0)


def test_losing_the_free_room_makes_a_larger_order(cluster, berth, capi):
    capi.group("workers")
    cluster.create(node("old"))
    berth.start(**CAPI)
    ask(cluster, "train", 2)
    eventually(lambda: capi.size("workers") == 1)
    cluster.delete("Node", "old")
    eventually(lambda: capi.size("workers") == 2)
    assert targets(cluster, "train") == {"workers": 2}


def test_an_order_survives_the_loss_of_redis_and_so_does_its_taking_back(cluster, berth, capi):
    capi.group("workers")
    capi.group("others", labels="pool=other", taints="other:NoSchedule")
    cluster.create(node("old"))
    berth.start(**CAPI, **QUICK_REBUILD)
    ask(cluster, "train", 3)
    elsewhere = {"nodeSelector": {"pool": "other"}, "tolerations": [{"key": "other", "operator": "Exists"}]}
    ask(cluster, "dropped", 1, template=elsewhere)
    eventually(lambda: (capi.size("workers"), capi.size("others")) == (2, 1))
    berth.stop()
    cluster.create_all([node("first"), pod("stranger", 1)])
    cluster.delete(KIND, "dropped")

    berth.start(**CAPI, **QUICK_REBUILD, key_prefix="empty")
    refused(cluster, "stranger")
    eventually(lambda: capi.size("others") == 0)
    cluster.create(node("second"))
    answer(cluster, "train")
    assert slots(berth) == {"old": 1, "first": 1, "second": 1}
    assert (capi.resizes("workers"), cluster.placements()) == (1, {})


def test_the_sandbox_makes_nodes_of_several_groups_for_one_request(cluster, berth):
    berth.start(provider="sandbox")
    cluster.create(sandbox_group("small", "kube-system", {"cpu": "4", "memory": "8Gi"}, largest=1, delay=0.2))
    cluster.create(sandbox_group("other", "kube-system", {"cpu": "4", "memory": "8Gi"}, largest=2, delay=0.2))
    ask(cluster, "train", 3, template={"affinity": _not_in("berth-cpu", "berth-gpu")})
    answer(cluster, "train")
    assert recorded(cluster, "train") == {"small-0": 1, "other-0": 1, "other-1": 1}


def _not_in(*groups):
    term = {"matchExpressions": [{"key": "berth/sandbox-group", "operator": "NotIn", "values": list(groups)}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def test_with_no_provider_nothing_is_read_or_ordered(cluster, berth, capi):
    capi.group("workers")
    lists = [cluster.requests("LIST", each) for each in ("machinedeployments", "daemonsets")]
    berth.start()
    ask(cluster, "train", 1)
    told(cluster, "train", "0 of 1 pods fit")
    cluster.create(node("new"))
    assert answer(cluster, "train")["reason"] == "CapacityIsFound"
    assert [cluster.requests("LIST", each) for each in ("machinedeployments", "daemonsets")] == lists
