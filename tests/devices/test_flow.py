"""Claims of `resource.k8s.io/v1` on a real API server."""

import orjson
import pytest
from redis import Redis

from berth.kube.api import Api, Reply
from berth.kube.messages import NO_ANSWER
from berth.model.kinds import ALLOCATIONS_IN_FLIGHT, CLAIMS
from berth_cli.sandbox.client import JSON, MERGE_PATCH
from berth_cli.sandbox.objects import HOST, node, pod
from tasks.devices.edits import FINALIZER
from tasks.devices.in_flight import ABANDONED
from tests.devices.objects import (
    DRIVER,
    allocation,
    claim,
    claim_template,
    device_class,
    from_template,
    has,
    resource_slice,
    user,
    wanting,
)
from tests.devices.reading import NO_DEVICES, allocations, refusal
from tests.support.policies import allow, forbid
from tests.support.waiting import eventually


def finish(cluster, name):
    """Ends a pod and clears its claim, as kube-controller-manager would."""
    cluster.delete("Pod", name)
    cluster.patch_status("ResourceClaim", name, {"allocation": None, "reservedFor": None})


@pytest.fixture
def one_gpu(cluster):
    cluster.create_all([node("a"), node("b"), resource_slice("a", 1), device_class()])


def test_a_claim_is_protected_allocated_configured_and_reserved(cluster, berth):
    def opaque(text):
        return {"opaque": {"driver": DRIVER, "parameters": {"from": text}}}

    config = [opaque("all"), opaque("unused") | {"requests": ["r0/s0"]}, opaque("r0") | {"requests": ["r0"]}]
    cluster.create_all([node("a"), node("b"), resource_slice("b", 2), device_class(config=[opaque("class")])])
    cluster.create(claim("p", [wanting(3), wanting(2)], config=config))
    created = cluster.create(user("p"))
    berth.start()

    assert eventually(lambda: cluster.node_of("p")) == "b"
    written = cluster.get("ResourceClaim", "p")
    assert written["metadata"]["finalizers"] == [FINALIZER]
    assert written["status"]["reservedFor"] == [
        {"resource": "pods", "name": "p", "uid": created["metadata"]["uid"]}
    ]
    assert written["status"]["allocation"] == {
        "nodeSelector": allocation("b")["nodeSelector"],
        "devices": {
            "results": [
                {"request": "r0/s1", "driver": DRIVER, "pool": "b", "device": f"gpu-{at}"} for at in (0, 1)
            ],
            "config": [
                opaque("class") | {"source": "FromClass", "requests": ["r0/s1"]},
                config[0] | {"source": "FromClaim"},
                config[2] | {"source": "FromClaim"},
            ],
        },
    }
    eventually(lambda: not berth.snapshot().objects(ALLOCATIONS_IN_FLIGHT))


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        *(("[" * depth + "]" * depth, "nested 100 levels deep") for depth in (220, 1000, 4000)),
        (r'"\ud800"', "cannot be written as JSON"),
    ],
    ids=["220 levels", "1,000 levels", "4,000 levels", "half a character"],
)
def test_a_config_that_parsers_refuse_holds_up_only_its_own_pod(cluster, berth, parameters, cause):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"odd": orjson.Fragment(parameters)}}}]
    odd = [("ResourceClaim", "listed"), ("ResourceClaim", "watched"), ("DeviceClass", "odd")]

    def create(manifest):
        assert cluster.send("POST", cluster.path(manifest["kind"]), manifest)[0] == 201

    cluster.create_all([node("a"), resource_slice("a", 3), device_class()])
    try:
        create(claim("listed", config=config))
        create(device_class("odd", config=config))
        berth.start()
        create(claim("watched", config=config))
        cluster.create_all([claim("plain"), *map(user, ("listed", "watched", "plain"))])
        assert eventually(lambda: cluster.node_of("plain")) == "a"
        eventually(lambda: all(cause in refusal(cluster, name) for name in ("listed", "watched")))
        assert berth.status().unreadable == 1
    finally:
        for kind, name in odd:  # the tests' own client could not list them
            cluster.send("DELETE", cluster.path(kind, name))


def test_two_replicas_give_each_device_to_one_claim_even_after_redis_is_emptied(
    cluster, replicas, redis_server
):
    names = [f"p{index}" for index in range(50)]
    cluster.create_all([device_class(), *(node(f"n{index}") for index in range(10))])
    cluster.create_all([*(resource_slice(f"n{index}", 2) for index in range(10)), *map(claim, names)])
    settings = {"workers": 2, "batch_size": 4, "lease_duration": 4, "write_timeout": 2, "sweep_interval": 0}
    for replica in [replicas.start(**settings), replicas.start(**settings)]:
        replica.wait_ready()
    cluster.create_all(map(user, names))

    def settled(waiting):
        pods = [each for each in cluster.list("Pod") if each["spec"].get("resourceClaims")]
        conditions = [(each["status"].get("conditions") or [{}])[0] for each in pods]
        assert sum(NO_DEVICES in each.get("message", "") for each in conditions) == waiting
        assert sum(each.get("status") == "True" for each in conditions) == 20
        return allocations(cluster)

    before = eventually(lambda: settled(30))
    assert len({found for (found,) in before.values()}) == 20
    assert {name: found.partition("/")[0] for name, (found,) in before.items()} == cluster.placements()

    with Redis.from_url(redis_server.url) as client:
        client.flushall()
    cluster.create_all([claim("late"), user("late")])
    assert eventually(lambda: settled(31)) == before

    leaver = next(iter(before))
    finish(cluster, leaver)
    after = eventually(lambda: settled(30))
    assert leaver not in after
    assert sorted(after.values()) == sorted(before.values())


@pytest.mark.usefixtures("one_gpu")
def test_a_device_stays_taken_when_its_pod_goes_before_the_claims_event_comes(cluster, berth):
    cluster.create_all([claim("first"), claim("second")])
    berth.start()
    with berth.holding("ingest:resourceclaims"):
        cluster.create(user("first"))
        eventually(lambda: cluster.node_of("first"))
        cluster.delete("Pod", "first")
        eventually(lambda: not berth.snapshot().holds)
        cluster.create(user("second"))
        eventually(lambda: NO_DEVICES in refusal(cluster, "second"))
        assert allocations(cluster) == {"first": ["a/gpu-0"]}

    cluster.patch_status("ResourceClaim", "first", {"allocation": None, "reservedFor": None})
    assert eventually(lambda: cluster.node_of("second")) == "a"


@pytest.mark.usefixtures("one_gpu")
def test_a_refused_allocation_is_reported_and_frees_the_device(cluster, berth):
    cluster.create_all([claim("banned"), claim("next")])
    probe = (
        "PATCH",
        cluster.path("ResourceClaim", "banned/status") + "?dryRun=All",
        {},
        {"Content-Type": MERGE_PATCH},
    )
    forbid(cluster, probe, "resourceclaims/status", "resource.k8s.io", "object.metadata.name != 'banned'")
    berth.start(pod_initial_backoff=60, pod_max_backoff=60)
    cluster.create(user("banned"))
    eventually(lambda: "not today" in refusal(cluster, "banned"))
    cluster.create(user("next"))

    assert eventually(lambda: cluster.node_of("next")) == "a"
    assert allocations(cluster) == {"next": ["a/gpu-0"]}
    assert "finalizers" not in cluster.get("ResourceClaim", "banned")["metadata"]
    allow(cluster, probe)


@pytest.fixture
def unsent_allocation(one_gpu, cluster, berth, monkeypatch):
    """The note that the claim "lost" is being given the only device. That write never arrives."""
    send_all = Api.send_all

    def losing(api, calls):
        lost = any(call.path.endswith("/resourceclaims/lost/status") for call in calls)
        return [Reply(NO_ANSWER) for _ in calls] if lost else send_all(api, calls)

    monkeypatch.setattr(Api, "send_all", losing)
    cluster.create_all([claim("lost"), claim("next"), user("lost")])
    berth.start()
    (note,) = eventually(lambda: berth.snapshot().objects(ALLOCATIONS_IN_FLIGHT)).values()
    return note


def test_an_unsent_allocation_is_fenced_off_once_its_pod_is_gone(cluster, berth, unsent_allocation):
    with berth.holding("pods"):  # or a worker might see the pod terminating first
        cluster.delete("Pod", "lost")
        eventually(lambda: not berth.snapshot().holds)
    cluster.create(user("next"))

    assert eventually(lambda: cluster.node_of("next")) == "a"
    assert ABANDONED in cluster.get("ResourceClaim", "lost")["metadata"]["annotations"]


def test_an_unsent_allocation_is_fenced_off_while_its_pod_terminates(cluster, unsent_allocation):
    cluster.patch("Pod", "lost", {"metadata": {"finalizers": ["example.com/keep"]}})
    cluster.delete("Pod", "lost")
    cluster.create(user("next"))

    assert eventually(lambda: cluster.node_of("next")) == "a"
    assert cluster.get("ResourceClaim", "lost")["metadata"]["resourceVersion"] != unsent_allocation.version
    assert allocations(cluster) == {"next": ["a/gpu-0"]}


@pytest.mark.usefixtures("one_gpu")
def test_a_refused_binding_undoes_the_allocation(cluster, berth):
    cluster.create_all([claim("p"), user("p")])
    binding = {"metadata": {"name": "p"}, "target": {"name": "a"}}
    probe = ("POST", cluster.path("Pod", "p/binding") + "?dryRun=All", binding, {"Content-Type": JSON})
    forbid(cluster, probe, "pods/binding")
    berth.start(pod_initial_backoff=60, pod_max_backoff=60)

    eventually(lambda: "not today" in refusal(cluster, "p") and not berth.snapshot().holds)
    undone = cluster.get("ResourceClaim", "p")
    assert (undone["status"], undone["metadata"].get("finalizers")) == ({}, None)
    allow(cluster, probe)


def test_a_claim_that_blocks_its_only_pod_is_deallocated_and_a_shared_one_is_not(cluster, berth):
    cluster.create_all(
        [node("a", unschedulable=True), node("b"), resource_slice("a", 2), resource_slice("b", 2)]
    )
    cluster.create_all([device_class(), claim("alone"), claim("shared"), user("alone"), user("shared")])
    other = [{"resource": "pods", "name": "other", "uid": "other"}]
    cluster.patch_status("ResourceClaim", "alone", {"allocation": allocation("a", "gpu-0")})
    cluster.patch_status(
        "ResourceClaim", "shared", {"allocation": allocation("a", "gpu-1"), "reservedFor": other}
    )
    berth.start()

    assert eventually(lambda: cluster.node_of("alone")) == "b"
    eventually(lambda: "1 resourceclaim not available on the node" in refusal(cluster, "shared"))
    assert allocations(cluster) == {"alone": ["b/gpu-0"], "shared": ["a/gpu-1"]}

    cluster.patch_status("ResourceClaim", "shared", {"reservedFor": None})
    assert eventually(lambda: cluster.node_of("shared")) == "b"


@pytest.mark.usefixtures("one_gpu")
@pytest.mark.parametrize("first", ["status", "claim"])
def test_a_templates_claim_and_the_pods_status_may_come_in_either_order(cluster, berth, first):
    cluster.create(claim_template("one"))
    berth.start()
    created = cluster.create(pod("p", **from_template("one")))
    eventually(lambda: "not created yet" in refusal(cluster, "p"))
    statuses = {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": "p-c0"}]}
    if first == "status":
        cluster.patch_status("Pod", "p", statuses)
        eventually(lambda: "could not find ResourceClaim" in refusal(cluster, "p"))
        cluster.create(claim("p-c0", owner=created))
    else:
        cluster.create(claim("p-c0", owner=created))
        eventually(lambda: berth.snapshot().objects(CLAIMS))
        cluster.patch_status("Pod", "p", statuses)

    assert eventually(lambda: cluster.node_of("p")) == "a"


@pytest.mark.parametrize("together", [True, False])
def test_pods_share_a_network_device_and_each_gets_a_local_one(cluster, berth, together):
    fabric = resource_slice("fabric", 1, driver="net.example.com", allNodes=True)
    cluster.create_all([node("a"), node("b"), resource_slice("a", 1), resource_slice("b", 1), fabric])
    cluster.create_all([device_class(), device_class("net", 'device.driver == "net.example.com"')])
    cluster.create_all([claim("link", wanting(of="net")), claim("pa"), claim("pb")])
    cluster.create(user("pa", "link", "pa", nodeSelector={HOST: "a"}))
    if not together:
        berth.start()
        eventually(lambda: cluster.node_of("pa"))
    cluster.create(user("pb", "link", "pb", nodeSelector={HOST: "b"}))
    if together:
        berth.start()

    eventually(lambda: cluster.placements() == {"pa": "a", "pb": "b"})
    assert allocations(cluster) == {"link": ["fabric/gpu-0"], "pa": ["a/gpu-0"], "pb": ["b/gpu-0"]}
    status = cluster.get("ResourceClaim", "link")["status"]
    assert {each["name"] for each in status["reservedFor"]} == {"pa", "pb"}
    assert "nodeSelector" not in status["allocation"]


def test_a_bad_selector_stops_only_its_pod_and_what_was_missing_wakes_the_others(cluster, berth):
    cluster.create_all([node("a"), claim("bad", wanting(1, has("colour", "== 1"))), claim("good")])
    cluster.create_all([user("bad"), user("good"), pod("plain")])
    berth.start()

    eventually(lambda: cluster.node_of("plain") and "class gpu does not exist" in refusal(cluster, "good"))
    cluster.create(device_class())
    eventually(lambda: NO_DEVICES in refusal(cluster, "good"))
    cluster.create(resource_slice("a", 2))
    eventually(lambda: cluster.node_of("good"))
    eventually(
        lambda: "claim c0, request r0: a CEL selector fails: no such key: colour" in refusal(cluster, "bad")
    )
