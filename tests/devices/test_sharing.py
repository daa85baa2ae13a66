"""Consumable capacity, shared counters, taints, and devices that span nodes."""

import numpy as np
import pytest

from berth.model.capacity import Capacity, normal, written
from berth.model.claims import Grant, Take, as_takes, device_takes, preferring
from berth.model.hold import HoldState, hold_for
from berth.model.pod import Pod
from berth.model.quantity import nanos
from berth.placement.devices import fit
from berth.placement.devices.table import DeviceTables
from berth.placement.rules.devices import Devices
from berth_cli.sandbox.objects import HOST, node, pod
from tests.devices.objects import (
    DRIVER,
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
from tests.devices.reading import NO_DEVICES, chosen, grants_of
from tests.support.world import World, stored

NONE = f"1 {NO_DEVICES}"
RANGE = {"default": "100", "validRange": {"min": "100", "max": "700", "step": "200"}}
VALUES = {"default": "250", "validValues": ["250", "500"]}
ONE = [resource_slice("a", [shared("x")])]
TWO = [resource_slice("a", [shared("x", numa=0), shared("y", numa=1)])]
PARTS = [
    partition(device("whole", size=2), "gpu", left=1, right=1),
    partition(device("left", size=1), "gpu", left=1),
    partition(device("right", size=1), "gpu", right=1),
]
GPU = counters("gpu", left=1, right=1)
MIG = [resource_slice("a", PARTS, sets=[GPU])]
MIG_APART = [
    resource_slice("a", PARTS, count=2),
    resource_slice("counters", [], pool="a", count=2, sets=[GPU], nodeName="a"),
]
SHARED_PARTS = [
    resource_slice("a", [partition(shared(each), "gpu", left=1) for each in "xy"], sets=[GPU]),
]
WHOLE, HALF = wanting(1, has("size", "== 2")), wanting(1, has("size", "== 1"))
TOLERANT = {"tolerations": [{"key": "unhealthy", "operator": "Exists"}]}


def part(amount, **fields):
    return wanting(memory=str(amount), **fields)


def tainted(effect):
    return resource_slice("a", [device("x") | {"taints": [{"key": "unhealthy", "effect": effect}]}])


def outsider(name, amount, share="s", on="x"):
    """A claim that another scheduler gave a share."""
    given = allocation("a", on)
    given["devices"]["results"][0] |= {"shareID": share, "consumedCapacity": {"memory": str(amount)}}
    return claim(name) | {"status": {"allocation": given}}


def stand_in(name, template="one"):
    manifest = pod(name, **from_template(template))
    return Pod.cut(manifest | {"metadata": manifest["metadata"] | {"uid": name}})


@pytest.mark.parametrize(
    ("policy", "asked", "consumed"),
    [
        (None, None, "1000"),
        (None, "500m", "500m"),
        (None, "1001", None),
        (RANGE, None, "100"),
        (RANGE, "1", "100"),
        (RANGE, "101", "300"),
        (RANGE, "700", "700"),
        (RANGE, "701", None),
        (VALUES, "250", "250"),
        (VALUES, "251", "500"),
        (VALUES, "501", None),
        ({"default": "0", "validRange": {"min": "0"}}, None, "0"),
    ],
)
def test_a_request_is_rounded_up_as_the_policy_says(policy, asked, consumed):
    amount = Capacity.cut({"value": "1k", "requestPolicy": policy}).consumed_by(asked)
    assert (None if amount is None else written(amount)) == consumed


@pytest.mark.parametrize("text", ["80Gi", "7Ei", "80G", "1500m", "3n", "0"])
def test_an_amount_is_written_exactly(text):
    assert nanos(normal(text)) == nanos(text)


# The objects, then one claim after another: its requests, and the devices that it gets.
CASES = {
    "shares fill a device": (ONE, ([part(600)], ["x"]), ([part(401)], NONE), ([part(400)], ["x"])),
    "no amount is all of it": (ONE, ([wanting()], ["x"]), ([part(1)], NONE)),
    "two requests share one device": (ONE, ([part(501), part(500)], NONE), ([part(500)] * 2, ["x", "x"])),
    "one request takes a device once": (ONE, ([wanting(2, memory="1")], NONE)),
    "shares are packed by search": (
        TWO,
        ([part(500), part(400), part(600), part(500)], ["x", "y", "y", "x"]),
    ),
    "a capacity that the device lacks": (ONE, ([wanting(capacity={"requests": {"cores": "1"}})], NONE)),
    "a capacity by its full name": (
        ONE,
        ([wanting(capacity={"requests": {f"{DRIVER}/memory": "600"}})], ["x"]),
        ([part(600)], NONE),
    ),
    "a negative amount makes no room": (ONE, ([part(-500)], ["x"]), ([part(1000)], ["x"]), ([part(1)], NONE)),
    "an unshared device only has to be large enough": (
        [resource_slice("a", [device("small", "1Gi"), device("big", "8Gi")])],
        ([part("2Gi")], ["big"]),
        ([part("2Gi")], NONE),
    ),
    "others' shares add up, even under one id": (
        [*ONE, outsider("o1", 400), outsider("o2", 400)],
        ([part(201)], NONE),
        ([part(200)], ["x"]),
    ),
    "taken whole before it could be shared": (
        [*ONE, claim("o") | {"status": {"allocation": allocation("a", "x")}}],
        ([part(1)], NONE),
    ),
    "shared before it could not": (
        [resource_slice("a", [device("x")]), outsider("o", 1)],
        ([wanting()], NONE),
    ),
    "admin access needs no room and takes none": (
        ONE,
        ([wanting(adminAccess=True)], ["x"]),
        ([wanting()], ["x"]),
        ([wanting(adminAccess=True)], ["x"]),
    ),
    "a selector sees that it can be shared": (
        [resource_slice("a", [device("whole"), shared("x")])],
        ([wanting(1, "device.allowMultipleAllocations")], ["x"]),
    ),
    "a part bars the whole": (MIG, ([HALF], ["left"]), ([WHOLE], NONE), ([HALF], ["right"])),
    "the whole bars its parts": (MIG, ([WHOLE], ["whole"]), ([HALF], NONE)),
    "one claim's devices do not overlap": (MIG, ([WHOLE, HALF], NONE), ([wanting(2)], ["left", "right"])),
    "counters in a slice of their own": (MIG_APART, ([HALF], ["left"]), ([WHOLE], NONE)),
    "counters that are yet to be published": (MIG_APART[:1], ([HALF], NONE)),
    "a pool that is not whole": ([resource_slice("a", PARTS, sets=[GPU], count=2)], ([HALF], NONE)),
    "two pools have counters of one name": (
        [*MIG, resource_slice("more", PARTS, sets=[GPU], nodeName="a")],
        ([WHOLE, WHOLE], ["whole", "whole"]),
    ),
    "a shared device draws its counters once": (
        SHARED_PARTS,
        ([part(300), part(300)], ["x", "x"]),
        ([part(300)], ["x"]),
        ([part(300)], NONE),
    ),
    "a taint": ([tainted("NoSchedule")], ([wanting()], NONE), ([wanting(**TOLERANT)], ["x"])),
    "a toleration of another effect": (
        [tainted("NoExecute")],
        ([wanting(tolerations=[{"operator": "Exists", "effect": "NoSchedule"}])], NONE),
    ),
    "a taint that only informs": ([tainted("None")], ([wanting()], ["x"])),
    "all meets a taint": (
        [*TWO, taint_rule("r", device="y")],
        ([wanting("All")], NONE),
        ([wanting()], ["x"]),
    ),
    "a rule for another driver": ([*ONE, taint_rule("r", driver="other")], ([wanting()], ["x"])),
    "an empty selector taints all": ([*ONE, taint_rule("r")], ([wanting()], NONE)),
    "no selector taints none": (
        [*ONE, taint_rule("r") | {"spec": {"taint": {"key": "k", "effect": "NoSchedule"}}}],
        ([wanting()], ["x"]),
    ),
    "a rule of 1.34 has a class and CEL": (
        [
            *TWO,
            taint_rule("r", deviceClassName="gpu", selectors=[{"cel": {"expression": has("numa", "== 0")}}]),
        ],
        ([wanting()], ["y"]),
    ),
    "a device that needs preparing comes last": (
        [resource_slice("a", [device("slow") | {"bindingConditions": ["Ready"]}, device("x")])],
        ([wanting()], ["x"]),
        ([wanting()], ["slow"]),
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_claims_get_what_is_left(case):
    objects, *steps = case
    world = World(node("a"), device_class(), *objects)
    for number, (requests, expected) in enumerate(steps):
        world.put(claim(f"p{number}", *requests))
        assert chosen(world, user(f"p{number}")) == expected


def test_distinct_attributes_keep_shares_apart():
    apart = [{"distinctAttribute": f"{DRIVER}/numa"}]
    world = World(node("a"), device_class(), *TWO, claim("two", *[part(1)] * 2, constraints=apart))
    world.put(claim("three", *[part(1)] * 3, constraints=apart))
    assert [chosen(world, user(name)) for name in ("two", "three")] == [["x", "y"], NONE]


def test_equal_values_of_two_devices_are_not_distinct():
    devices = [device(name, numa=numa) for name, numa in zip("xyz", (0, 0, 1), strict=True)]
    wanted = claim("p", wanting(2), constraints=[{"distinctAttribute": f"{DRIVER}/numa"}])
    assert chosen(World(node("a"), device_class(), resource_slice("a", devices), wanted), user("p")) == [
        "x",
        "z",
    ]


def test_a_device_that_spans_nodes_bars_the_devices_of_each():
    both = {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["a", "b"]}]}]
    }
    wheres = ({"nodeSelector": both}, {"nodeName": "a"}, {"nodeName": "b"})
    devices = [each | where for each, where in zip(PARTS, wheres, strict=True)]
    tpus = resource_slice("tpus", devices, sets=[GPU], perDeviceNodeSelection=True)
    world = World(*map(node, "abc"), device_class(), tpus, claim("whole", WHOLE), claim("half", HALF))
    world.put(claim("both", HALF, WHOLE))
    assert world.verdict(user("both")) == f"3 {NO_DEVICES}"

    for first, second in (("whole", "half"), ("half", "whole")):
        assert world.verdict(user(second)) == {"a", "b"}
        with world.snapshot.what_if():
            world.place(user(first))
            assert world.verdict(user(second)) == f"3 {NO_DEVICES}"
            assert world.verdict(user("peer", first)) == ({"a", "b"} if first == "whole" else {"a"})


def test_a_share_counts_once_while_its_hold_and_its_claim_both_list_it():
    world = World(node("a"), device_class(), *ONE, claim("p", part(600)), claim("q", part(400)))
    [placement] = world.place(user("p"))
    world.put(outsider("p", 600, grants_of(placement.hold)[0].share), claim("r", part(401)))
    assert (world.verdict(user("q")), world.verdict(user("r"))) == ({"a"}, NONE)
    world.snapshot.drop_hold(placement.hold.id)
    assert (world.verdict(user("q")), world.verdict(user("r"))) == ({"a"}, NONE)


@pytest.mark.parametrize(
    ("objects", "wanted", "change"),
    [
        (ONE, part(600), outsider("o", 401)),
        (ONE, part(600), resource_slice("a", [shared("x", "599")])),
        (ONE, part(600), taint_rule("r", pool="a")),
        (MIG, HALF, claim("o") | {"status": {"allocation": allocation("a", "whole")}}),
        (ONE, part(600), device_class("gpu", "false")),
        (TWO, wanting(1, has("numa", "== 0")), resource_slice("a", [shared("x", numa=1)])),
        (ONE, part(600), resource_slice("a", [shared("x", policy=VALUES)])),
        (ONE, part(600), resource_slice("a", [shared("x", policy=RANGE)])),
        ([resource_slice("a", [device("x", "600")])], part(600), resource_slice("a", [device("x", "599")])),
    ],
    ids=[
        *("outbid", "shrunk", "tainted", "overlapped", "out of its class", "relabelled"),
        *("past a new policy", "rounded up anew", "a whole one shrunk"),
    ],
)
def test_a_slot_is_lost_with_its_part_of_a_device(objects, wanted, change):
    world = World(
        node("a"), device_class(), *objects, claim_template("one", wanted), outsider("z", 1, on="z")
    )
    [placement] = world.place(stand_in("slot"))
    assert not Devices().lost_slots(world.snapshot, [placement.hold])
    world.put(change)
    assert Devices().lost_slots(world.snapshot, [placement.hold]) == [placement.hold]


def test_a_consumers_share_counts_once_beside_a_slot_that_names_an_earlier_claim():
    world = World(
        node("a"), device_class(), *ONE, *(claim(name, part(500)) for name in ("old", "new", "other"))
    )
    snapshot, replacement = world.snapshot, Pod.cut(stored(user("new")))
    with snapshot.what_if():
        [left] = world.place(user("old"))
    takes = Devices().reserve(snapshot, replacement, 0, left.hold.takes)
    snapshot.put_hold(hold_for(replacement, "a", HoldState.BINDING)._replace(takes=takes))
    snapshot.put_hold(left.hold._replace(id="spent/request/k1", state=HoldState.SLOT))
    assert world.verdict(user("other")) == {"a"}


def test_a_part_that_a_taint_rules_out_leaves_its_counters_free():
    world = World(node("a"), device_class(), *MIG, taint_rule("r", device="whole"), claim("p", wanting(2)))
    assert chosen(world, user("p")) == ["left", "right"]


def test_takes_keep_the_form_that_the_last_release_stored():
    stored_takes = {"devices": [["c0", "", "", [["r0", DRIVER, "a", "gpu-0", False]]]]}
    assert device_takes(stored_takes) == [Take("c0", "", "", (Grant("r0", DRIVER, "a", "gpu-0"),))]
    assert as_takes(device_takes(stored_takes)) == stored_takes


def test_nodes_whose_shares_differ_only_in_amount_are_solved_once(monkeypatch):
    solved, solve = [], fit.solve
    monkeypatch.setattr(fit, "solve", lambda *given: solved.append(1) or solve(*given))
    world = World(device_class(), claim("p", part(500)))
    for number in range(20):
        world.put(node(name := f"n{number}"), resource_slice(name, [shared("x", str(500 + number))]))
    assert (len(world.verdict(user("p"))), len(solved)) == (20, 1)


def test_the_table_follows_the_devices_and_a_score_can_choose_among_them():
    world = World(node("a"), node("b"), device_class(), *TWO, resource_slice("b", 1), claim("p", part(250)))
    snapshot, asker = world.snapshot, Pod.cut(stored(user("p")))
    table = snapshot.view(DeviceTables).of("gpu")
    [ask] = map(table.ask, table.requests_of(asker))
    assert (ask.count, ask.part[:2].tolist()) == (1, [[0.25, 0.25], [np.inf, np.inf]])

    takes = Devices().reserve(snapshot, asker, 0, preferring(reversed(table.ids(0))))
    with snapshot.what_if():
        snapshot.put_hold(hold_for(asker, "a", HoldState.BINDING)._replace(takes=takes))
        assert snapshot.view(DeviceTables).of("gpu").left[:2].tolist() == [[1, 0.75], [1, 0]]
    assert snapshot.view(DeviceTables).of("gpu").left[:2].tolist() == [[1, 1], [1, 0]]
