"""Shares, partitions, taints, binding conditions and extended resources on a real API server."""

from collections import Counter

import pytest

from berth.model.claims import EXTENDED_CLAIM
from berth.model.hold import HoldState
from berth.model.kinds import TAINT_RULES
from berth_cli.sandbox.client import JSON
from berth_cli.sandbox.objects import node, pod
from tests.devices.objects import (
    DRIVER,
    GPU,
    allocation,
    claim,
    claim_template,
    counters,
    device,
    device_class,
    from_template,
    has,
    partition,
    resource_slice,
    shared,
    taint_rule,
    user,
    wanting,
)
from tests.devices.reading import NO_DEVICES, allocations, refusal
from tests.devices.test_bookings import booked, consume
from tests.devices.test_extended import timing_out
from tests.profiles.configs import written
from tests.requests.helpers import QUICK_REBUILD, answer, ask
from tests.support.policies import allow, forbid
from tests.support.waiting import eventually

STATUS = "extendedResourceClaimStatus"
SLOW = device("slow") | {
    "bindsToNode": True,
    "bindingConditions": ["Attached"],
    "bindingFailureConditions": ["Broken"],
}


def results(cluster):
    found = (each["status"].get("allocation") for each in cluster.list("ResourceClaim"))
    return [result for each in found if each for result in each["devices"]["results"]]


def report(cluster, name, condition):
    """Sets a condition of the claim's device, as its driver would."""
    true = {"type": condition, "status": "True", "reason": "Told", "message": "the cable is cut"}
    true["lastTransitionTime"] = "2026-01-01T00:00:00Z"
    status = {"driver": DRIVER, "pool": "fabric", "device": "slow", "conditions": [true]}
    cluster.patch_status("ResourceClaim", name, {"devices": [status]})


def test_two_replicas_hand_out_no_capacity_and_no_counter_twice(cluster, replicas):
    # Each pod needs 300 of a card's 1,000, or one of the 3 units that five overlapping parts draw on.
    parts = [partition(device(f"part-{at}", mig=True), "gpu", units=1) for at in range(5)]
    cluster.create_all([device_class(), *(node(f"n{at}") for at in range(4))])
    for name in (f"n{at}" for at in range(4)):
        cards = [shared(f"card-{at}", mig=False) for at in range(2)]
        cluster.create(resource_slice(name, cards + parts, sets=[counters("gpu", units=3)]))
    wishes = {f"s{at}": wanting(memory="300") for at in range(36)}
    wishes |= {f"m{at}": wanting(1, has("mig", "")) for at in range(24)}
    cluster.create_all(claim(name, each) for name, each in wishes.items())
    for replica in [replicas.start(workers=2, batch_size=2, sweep_interval=0) for _ in range(2)]:
        replica.wait_ready()
    cluster.create_all(map(user, sorted(wishes, key=lambda name: name[1:])))

    def settled():
        conditions = [(each["status"].get("conditions") or [{}])[0] for each in cluster.list("Pod")]
        return all(
            each.get("status") == "True" or NO_DEVICES in each.get("message", "") for each in conditions
        )

    eventually(lambda: len(cluster.placements()) >= 36 and settled())
    given = results(cluster)
    shares = [each for each in given if "shareID" in each]
    assert list(Counter((each["pool"], each["device"]) for each in shares).values()) == [3] * 8
    assert {each["consumedCapacity"]["memory"] for each in shares} == {"300"}
    assert len({each["shareID"] for each in shares}) == 24
    units = {(each["pool"], each["device"]) for each in given if "shareID" not in each}
    assert list(Counter(pool for pool, _ in units).values()) == [3] * 4
    assert len(given) == len(cluster.placements()) == 36


def test_booked_shares_go_to_their_consumers_even_after_a_rebuild(cluster, berth):
    share = wanting(memory="20Gi")
    cluster.create_all([node("a"), device_class(), resource_slice("a", [shared("x", "80Gi")])])
    cluster.create(claim_template("one", share))
    berth.start(**QUICK_REBUILD)
    ask(cluster, "job", 3, template=from_template("one"))
    answer(cluster, "job")
    assert booked(cluster, "job") == ["a/x"] * 3

    berth.lose_redis()
    cluster.create_all([claim("large", wanting(memory="21Gi")), user("large"), claim("small", share)])
    cluster.create(user("small"))
    eventually(lambda: NO_DEVICES in refusal(cluster, "large") and cluster.node_of("small"))
    for name in ("c1", "c2", "c3"):
        consume(cluster, name, "job", wanted=[share])

    eventually(lambda: cluster.placements().keys() == {"small", "c1", "c2", "c3"})
    assert [each["consumedCapacity"] for each in results(cluster)] == [{"memory": "20Gi"}] * 4


def test_a_taint_rule_moves_a_slot_and_keeps_off_all_but_tolerant_claims_until_it_goes(cluster, berth):
    tolerations = [{"key": "unhealthy", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}]
    cluster.create_all([node("a"), node("b"), device_class(), resource_slice("a", 2), claim_template("one")])
    berth.start()
    ask(cluster, "job", 1, template=from_template("one"))
    answer(cluster, "job")
    cluster.create_all(
        [resource_slice("b", 1), claim("plain"), claim("bold", wanting(tolerations=tolerations))]
    )
    cluster.create(taint_rule("repair", "NoExecute", "v1alpha3", pool="a"))
    eventually(lambda: booked(cluster, "job") == ["b/gpu-0"])

    cluster.create_all([user("plain"), user("bold")])
    eventually(lambda: cluster.node_of("bold") and NO_DEVICES in refusal(cluster, "plain"))
    assert [each["tolerations"] for each in results(cluster)] == [tolerations]
    cluster.delete(TAINT_RULES.resource.kind, "repair")
    assert eventually(lambda: cluster.node_of("plain")) == "a"


@pytest.fixture
def slow_device(cluster):
    fabric = resource_slice("fabric", [SLOW], allNodes=True)
    cluster.create_all([node("a"), device_class(), fabric, claim("p"), user("p")])


@pytest.mark.usefixtures("slow_device")
def test_a_pod_is_bound_only_once_its_driver_has_met_the_binding_conditions(cluster, berth):
    def pending():
        return [each for each in cluster.events("p") if each["reason"] == "BindingConditionsPending"]

    berth.start(pod_initial_backoff=0.5)
    assert "Attached of device" in eventually(pending)[0]["message"]
    given = cluster.get("ResourceClaim", "p")["status"]["allocation"]
    assert given["nodeSelector"] == allocation("a")["nodeSelector"]
    assert given["allocationTimestamp"]
    assert given["devices"]["results"][0]["bindingFailureConditions"] == ["Broken"]
    assert not cluster.node_of("p")

    report(cluster, "p", "Broken")
    eventually(lambda: "reports Broken: the cable is cut" in refusal(cluster, "p"))
    eventually(lambda: cluster.get("ResourceClaim", "p")["status"].keys() == {"allocation", "reservedFor"})
    assert not cluster.node_of("p")
    report(cluster, "p", "Attached")
    assert eventually(lambda: cluster.node_of("p")) == "a"


@pytest.mark.usefixtures("slow_device")
def test_a_device_that_is_not_ready_in_time_is_given_back(cluster, berth, tmp_path):
    profile = timing_out("1s")
    berth.start(scheduler_config=written(tmp_path, profile), pod_initial_backoff=60, pod_max_backoff=60)

    eventually(lambda: "is still not true after 1 s" in refusal(cluster, "p"))
    eventually(lambda: not berth.snapshot().holds and not allocations(cluster))


def test_a_plain_request_runs_on_devices_where_no_device_plugin_serves_it(cluster, berth):
    cluster.create_all([node("plugin", resources={GPU: 1}), node("a"), resource_slice("a", 3)])
    cluster.create(resource_slice("plugin", 3))  # the node's allocatable comes first
    wide = pod("wide", resources={GPU: 1})
    main = wide["spec"]["containers"][0]
    wide["spec"] |= {
        "containers": [main, main | {"name": "second"}],
        "initContainers": [main | {"name": "init"}],
    }
    cluster.create(wide)
    berth.start()
    eventually(lambda: f"2 Insufficient {GPU}" in refusal(cluster, "wide"))

    cluster.create(device_class(extendedResourceName=GPU))
    assert eventually(lambda: cluster.node_of("wide")) == "a"
    [made] = cluster.list("ResourceClaim")
    stored = cluster.get("Pod", "wide")
    assert made["metadata"]["annotations"] == {EXTENDED_CLAIM: "true"}
    assert made["metadata"]["ownerReferences"][0]["uid"] == stored["metadata"]["uid"]
    assert made["status"]["reservedFor"][0]["uid"] == stored["metadata"]["uid"]
    assert stored["status"][STATUS]["resourceClaimName"] == made["metadata"]["name"]
    mapped = {
        each["containerName"]: each["requestName"] for each in stored["status"][STATUS]["requestMappings"]
    }
    given = {each["request"]: each["device"] for each in results(cluster)}
    assert {name: given[request] for name, request in mapped.items()} == {
        "init": "gpu-0",
        "main": "gpu-0",
        "second": "gpu-1",
    }

    names = ("p", "q", "r")
    cluster.create_all(pod(name, resources={GPU: 1}) for name in names)
    eventually(lambda: len(cluster.placements()) == 3 and any(refusal(cluster, name) for name in names))
    assert Counter(cluster.placements().values()) == {"a": 2, "plugin": 1}
    assert sorted(allocations(cluster).values()) == [["a/gpu-0", "a/gpu-1"], ["a/gpu-2"]]

    cluster.delete("Pod", "wide")
    cluster.patch_status("ResourceClaim", made["metadata"]["name"], {"allocation": None, "reservedFor": None})
    eventually(lambda: cluster.placements().keys() == set(names))


def test_a_request_books_devices_for_a_plain_resource(cluster, berth):
    cluster.create_all([node("a"), resource_slice("a", 2), device_class(extendedResourceName=GPU)])
    berth.start()
    ask(cluster, "job", 2, template={"resources": {GPU: 1}})
    answer(cluster, "job")
    cluster.create(pod("stranger", resources={GPU: 1}))
    eventually(lambda: NO_DEVICES in refusal(cluster, "stranger"))
    assert booked(cluster, "job") == ["a/gpu-0", "a/gpu-1"]

    cluster.create_all(pod(name, 1, resources={GPU: 1}, consumes="job") for name in ("c1", "c2"))
    eventually(lambda: cluster.placements() == {"c1": "a", "c2": "a"})
    assert sorted(allocations(cluster).values()) == [["a/gpu-0"], ["a/gpu-1"]]


def test_a_refused_binding_removes_the_claim_that_was_made(cluster, berth):
    cluster.create_all([node("a"), resource_slice("a", 1), device_class(extendedResourceName=GPU)])
    cluster.create(pod("p", resources={GPU: 1}))
    binding = {"metadata": {"name": "p"}, "target": {"name": "a"}}
    probe = ("POST", cluster.path("Pod", "p/binding") + "?dryRun=All", binding, {"Content-Type": JSON})
    forbid(cluster, probe, "pods/binding")
    berth.start(pod_initial_backoff=60, pod_max_backoff=60)

    eventually(lambda: "not today" in refusal(cluster, "p") and not berth.snapshot().holds)
    assert cluster.list("ResourceClaim") == []
    assert STATUS not in cluster.get("Pod", "p")["status"]
    allow(cluster, probe)


def test_the_claim_of_an_earlier_attempt_does_not_keep_its_pod_from_the_only_device(cluster, berth):
    cluster.create_all([node("a"), resource_slice("a", 1), device_class(extendedResourceName=GPU)])
    earlier = claim("earlier", owner=cluster.create(pod("p", resources={GPU: 1})))
    earlier["metadata"]["annotations"] = {EXTENDED_CLAIM: "true"}
    cluster.create(earlier)
    cluster.patch_status("ResourceClaim", "earlier", {"allocation": allocation("a", "gpu-0")})
    berth.start()

    assert eventually(lambda: cluster.node_of("p")) == "a"
    [made] = cluster.list("ResourceClaim")
    assert made["metadata"]["name"] == cluster.get("Pod", "p")["status"][STATUS]["resourceClaimName"]
    eventually(lambda: [each.state for each in berth.snapshot().holds.values()] == [HoldState.BOUND])


def test_a_claim_that_another_pod_uses_is_not_taken_for_an_earlier_attempts(cluster, berth):
    cluster.create_all([node("a"), resource_slice("a", 2), device_class(extendedResourceName=GPU)])
    marked = claim("marked", owner=cluster.create(pod("p", resources={GPU: 1})))
    marked["metadata"]["annotations"] = {EXTENDED_CLAIM: "true"}
    cluster.create(marked)
    other = [{"resource": "pods", "name": "other", "uid": "other"}]
    cluster.patch_status(
        "ResourceClaim", "marked", {"allocation": allocation("a", "gpu-0"), "reservedFor": other}
    )
    berth.start()

    assert eventually(lambda: cluster.node_of("p")) == "a"
    assert sorted(allocations(cluster).values()) == [["a/gpu-0"], ["a/gpu-1"]]
