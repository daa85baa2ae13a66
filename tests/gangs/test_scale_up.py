"""Nodes for gangs, on a real API server. The tests play Cluster API, or an autoscaler."""

import pytest

from berth.errors import UserError
from berth.model.gangs.membership import GangName, Source
from berth.model.gangs.orders import GANG_ANNOTATION, cut_gang, request_name
from berth.settings import load_settings
from berth_cli.sandbox.objects import node, pod
from state.queue import GANG_ORDER_QUEUE, bodies
from tests.gangs.objects import GPU, RACK, REQUIRED, gang, gpu_node, gpu_pod, member
from tests.requests.helpers import KIND, QUICK_REBUILD, refused
from tests.scale_up.capi import Capi
from tests.support.waiting import eventually

ON = {"provider": "cluster-api", "scale_up_gangs": True}
GATE = {"schedulingGates": [{"name": "example.com/queue"}]}


@pytest.fixture
def capi(cluster):
    capi = Capi(cluster)
    capi.group("gpus", cpu="64", labels=f"{RACK}=new", **{"gpu-count": "4"})
    return capi


def told(cluster, name):
    return cluster.condition("Pod", name, "PodScheduled").get("message", "")


def is_tidy(cluster):
    return not (cluster.list(KIND) or cluster.list("PodTemplate"))


def test_one_order_is_made_survives_redis_and_goes_to_the_gang(cluster, berth, capi):
    """volcano#2558, #3910, #3976 and #4030: no scale-up happens."""
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "just-enough"}}
    cluster.create_all([gpu_node("old"), *gang("g", 3, 4, containers=_with_a_secret())])
    cluster.create(quota | {"spec": {"hard": {f"requests.{GPU}": "12"}}})
    hard = {f"requests.{GPU}": "12"}
    cluster.patch_status("ResourceQuota", "just-enough", {"hard": hard, "used": hard})
    berth.start(**ON, **QUICK_REBUILD)
    eventually(lambda: capi.size("gpus") == 2 and "for 2 nodes from" in told(cluster, "g-0"))
    assert "hunter2" not in str(cluster.list("PodTemplate"))

    cluster.create(gpu_node("first", rack="new"))
    berth.host.store().redis.flushall()
    cluster.create(pod("stranger", 64))
    refused(cluster, "stranger")
    assert cluster.placements() == {}
    cluster.create(gpu_node("second", rack="new"))
    eventually(lambda: sorted(cluster.placements().values()) == ["first", "old", "second"])
    eventually(lambda: is_tidy(cluster) and not capi.journal("gpus") and len(berth.snapshot().holds) == 3)
    assert (capi.size("gpus"), capi.resizes("gpus"), cluster.node_of("stranger")) == (2, 1, None)
    store = berth.host.store()
    eventually(lambda: not store.redis.exists(store.key("assignments")))


def _with_a_secret():
    (container,) = gpu_pod("", 4)["spec"]["containers"]
    return [container | {"env": [{"name": "PASSWORD", "value": "hunter2"}]}]


@pytest.mark.parametrize("end", ["deleted with Redis lost", "served by freed room"])
def test_the_order_is_taken_back(cluster, berth, capi, end):
    cluster.create_all([gpu_node("old", 8, rack="old"), gpu_pod("busy", 4, node="old")])
    berth.start(**ON, **QUICK_REBUILD)
    cluster.create_all(gang("g", 2, 4, annotations=REQUIRED))
    eventually(lambda: capi.size("gpus") == 2)  # the free room is in another rack
    with berth.holding("gangs"):
        for name in ["busy"] if end == "served by freed room" else ["g-0", "g-1"]:
            cluster.delete("Pod", name)
        if end == "deleted with Redis lost":
            berth.host.store().redis.flushall()
    eventually(lambda: capi.size("gpus") == 0 and is_tidy(cluster))
    eventually(lambda: len(cluster.placements()) == (2 if end == "served by freed room" else 1))


def test_an_autoscaler_sees_the_placeholders_and_not_the_members_too(cluster, berth):
    def unschedulable():
        names = (each["metadata"]["name"] for each in cluster.list("Pod"))
        reasons = {name: cluster.condition("Pod", name, "PodScheduled").get("reason") for name in names}
        assert len(reasons) == 4
        assert all(reasons.values())
        return [name for name, reason in reasons.items() if reason == "Unschedulable"]

    berth.start(provider="placeholders", scale_up_gangs=True)
    cluster.create_all(gang("g", 2, 4))
    eventually(lambda: [name.startswith("berth-placeholder") for name in unschedulable()] == [True, True])
    cluster.create(gpu_node("new", 8))
    eventually(lambda: cluster.placements() == {"g-0": "new", "g-1": "new"} and is_tidy(cluster))


def wanted(office):
    return bodies(office.desk.store, GANG_ORDER_QUEUE)


@pytest.mark.parametrize(
    ("pods", "settings", "orders"),
    [
        (gang("g", 2, 4), ON, 1),
        (gang("g", 2, 4), {"provider": "cluster-api"}, 0),
        (gang("g", 2, 2), ON, 0),
        (gang("g", 3, 4, pods=[0, 1]), ON, 0),
        ([member("g-0", "g", 2, 4), member("g-1", "g", 2, 4, **GATE)], ON, 0),
        (gang("g", 2, 4, **GATE), ON, 0),
    ],
    ids=["waits for room", "turned off", "fits", "incomplete", "one gated", "all gated"],
)
def test_only_a_complete_gang_that_lacks_room_asks_for_nodes(office, pods, settings, orders):
    """volcano#4710: useless nodes for pods that a queue blocks."""
    assert len(wanted(office(gpu_node("a"), **settings).run(*pods))) == orders


def test_a_gang_that_preempts_asks_for_no_nodes(office):
    """volcano#3499: useless nodes for pods that are already preempting."""
    office = office(gpu_node("a", 8), gpu_pod("low", 8, node="a"), **ON).run(*gang("g", 2, 4, priority=9))
    assert office.desk.snapshot().nominations
    assert wanted(office) == []
    assert len(office.run(*gang("large", 3, 4, priority=9)).desk.snapshot().nominations) == 2
    assert len(wanted(office)) == 1


def test_members_above_the_minimum_get_no_nodes(office):
    (body,) = wanted(office(node("a"), **ON).run(*gang("g", 2, pods=range(9))))
    assert '"size":2,' in body


@pytest.mark.parametrize(
    "key", ["gang:", "gang:default:odd:g:", GangName("other", Source.NAME, "g").key, "x"]
)
def test_an_annotation_that_names_no_gang_of_its_namespace_is_ignored(key):
    metadata = {"name": request_name(key), "namespace": "default", "annotations": {GANG_ANNOTATION: key}}
    assert cut_gang(metadata) == ""


def test_the_setting_needs_a_provider():
    with pytest.raises(UserError, match="BERTH_PROVIDER"):
        load_settings(scale_up_gangs=True)
