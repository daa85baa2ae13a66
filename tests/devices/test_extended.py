"""Extended resources that devices serve, and the score for `firstAvailable`."""

import pytest

from berth.errors import UserError
from berth.model.devices import CLASS_PREFIX
from berth.model.hold import nomination_for
from berth.model.pod import Pod
from berth.model.requests.order import Order
from berth.placement.bookings.arrivals import ARRIVED, KEEPER, Waiting, unwanted
from berth.placement.devices.extended_claim import extended_claim
from berth_cli.sandbox.objects import node, pod
from tests.devices.objects import GPU, claim, device, device_class, has, resource_slice, user, wanting
from tests.devices.reading import NO_DEVICES, chosen, grants_of
from tests.profiles.configs import written
from tests.support.world import World, stored

NIC = "example.com/nic"


def serving(name, resource, *selectors, created="2026-01-01T00:00:00Z"):
    manifest = device_class(name, *selectors, extendedResourceName=resource)
    return manifest | {"metadata": {"name": name, "creationTimestamp": created}}


def timing_out(timeout):
    """A profile."""
    arguments = {"name": "DynamicResources", "args": {"bindingTimeout": timeout}}
    return {"schedulerName": "berth", "pluginConfig": [arguments]}


def test_each_node_serves_by_devices_what_its_allocatable_lacks():
    devices = [device("g", nic=False), device("n", nic=True)]
    world = World(serving("gpu", GPU, has("nic", "== false")), serving("nic", NIC, has("nic", "")))
    world.put(node("both", resources={GPU: 1, NIC: 1}), node("half", resources={GPU: 1}), node("bare"))
    world.put(
        node("drained", resources={GPU: 0}), *(resource_slice(name, devices) for name in ("half", "drained"))
    )
    askers = [pod(f"p{at}", resources={GPU: 1, NIC: 1}) for at in range(4)]

    *placements, refusal = world.place(*askers)

    given = {each.hold.node: [grant.device for grant in grants_of(each.hold)] for each in placements}
    assert given == {"both": [], "half": ["n"], "drained": ["g", "n"]}
    assert f"2 {NO_DEVICES}" in refusal.message


def test_claims_and_plain_requests_draw_on_the_same_devices():
    world = World(node("a"), resource_slice("a", 3), serving("gpu", GPU), claim("p"), claim("q"))
    assert chosen(world, user("p", resources={CLASS_PREFIX + "gpu": 1})) == ["gpu-0", "gpu-1"]
    assert chosen(world, user("q", resources={GPU: 1})) == f"1 {NO_DEVICES}"
    assert chosen(world, pod("r", resources={GPU: 1})) == ["gpu-2"]


def test_the_newest_class_serves_a_resource_and_of_equals_the_first_by_name():
    devices = [device(name, model=name) for name in "xyz"]
    classes = [serving(name, GPU, has("model", f'== "{name}"')) for name in "yz"]
    old = serving("x", GPU, has("model", '== "x"'), created="2025-01-01T00:00:00Z")
    world = World(node("a"), resource_slice("a", devices), *classes, old)
    assert chosen(world, pod("p", resources={GPU: 1})) == ["y"]
    world.remove(classes[0])
    assert chosen(world, pod("q", resources={GPU: 1})) == ["z"]


def test_more_than_a_claim_can_hold_rules_out_only_the_nodes_that_need_one():
    world = World(node("a"), resource_slice("a", 40), node("b", resources={GPU: 40}), serving("gpu", GPU))
    assert world.verdict(pod("p", resources={GPU: 33})) == {"b"}


def test_a_profile_without_devices_gets_only_what_is_allocatable(tmp_path):
    profile = {
        "schedulerName": "berth",
        "plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}},
    }
    world = World(node("a"), serving("gpu", GPU), scheduler_config=written(tmp_path, profile))
    assert world.verdict(pod("p", resources={GPU: 1})) == f"1 Insufficient {GPU}"


@pytest.mark.parametrize(
    ("inits", "mains", "seen"),
    [
        ([], [2, 0, 1], [2, 0, 1]),
        ([1], [1], [1, 1]),
        ([3, 2], [1], [3, 3, 1]),
        ([2], [0], [2, 0]),
        (["sidecar", 2], [1], [1, 2, 1]),
        ([2, "sidecar"], [1], [2, 1, 1]),
    ],
)
def test_each_container_gets_its_devices_and_init_containers_reuse_them(inits, mains, seen):
    def container(name, count):
        lasting = {"restartPolicy": "Always"} if count == "sidecar" else {}
        return {"name": name, "resources": {"requests": {GPU: 1 if lasting else count}}, **lasting}

    asker = pod("p")
    asker["spec"]["initContainers"] = [container(f"i{at}", each) for at, each in enumerate(inits)]
    asker["spec"]["containers"] = [container(f"m{at}", each) for at, each in enumerate(mains)]
    [placement] = World(node("a"), resource_slice("a", 8), serving("gpu", GPU)).place(asker)

    made = extended_claim(placement.hold, asker, tuple(grants_of(placement.hold)), {GPU: "gpu"})

    containers = asker["spec"]["initContainers"] + asker["spec"]["containers"]
    devices = {each["name"]: set() for each in containers}
    for each in made.status["requestMappings"]:
        devices[each["containerName"]] |= {g.device for g in made.grants if g.request == each["requestName"]}
    assert list(map(len, devices.values())) == seen
    lasting = [
        devices[each["name"]] for each in containers if "restartPolicy" in each or each["name"][0] == "m"
    ]
    assert len(set().union(*lasting)) == sum(map(len, lasting))
    counts = [each["exactly"]["count"] for each in made.manifest["spec"]["devices"]["requests"]]
    assert sum(counts) == len(made.grants) == placement.hold.amounts[GPU]


def test_nodes_score_by_the_alternative_that_they_offer():
    slices = [resource_slice(name, count) for name, count in (("a", 1), ("b", 2), ("c", 3))]
    world = World(*map(node, "abc"), *slices, device_class(), claim("plain"))
    world.put(claim("p", [wanting(3), wanting(2), wanting(1)]))
    plain, scores = world.scores(user("plain")), world.scores(user("p"))
    # 8, 7 and 6 points, scaled to 100, with a weight of 2.
    assert {name: scores[name] - plain[name] for name in scores} == {"a": 150, "b": 174, "c": 200}
    assert world.choice(user("p")) == "c"


@pytest.mark.parametrize("timeout", ["soon", "0s", "-5m", "600", "9" * 60 + "h"])
def test_a_binding_timeout_that_is_no_duration_is_refused(tmp_path, timeout):
    profile = timing_out(timeout)
    with pytest.raises(UserError, match=r"bindingTimeout.*such as 90s"):
        World(node("a"), scheduler_config=written(tmp_path, profile)).verdict(pod("p"))


@pytest.mark.parametrize(("devices", "released"), [(1, []), (0, ["a"])])
def test_a_node_that_came_for_an_order_is_kept_if_its_devices_serve_the_resource(devices, released):
    world = World(node("a"), device_class(extendedResourceName=GPU), resource_slice("a", devices))
    world.snapshot.put_hold(nomination_for(f"{ARRIVED}a", KEEPER, "a", {}))
    asker = Pod.cut(stored(pod("p", resources={GPU: 1})))
    waiting = Waiting("uid", Order(id="o", created=0, deadline=0), [asker])
    assert unwanted(world.snapshot, [waiting], now=10**10) == released
