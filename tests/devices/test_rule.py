import subprocess
import sys

import pytest

from berth.model.pod import Pod
from berth.placement.devices import fit
from berth.placement.devices.cel.evaluator import Evaluation
from berth.placement.placer import Placement
from berth_cli.sandbox.objects import ZONE, node, pod
from tests.devices.chance import newer_cluster, newer_user, random_cluster, random_user
from tests.devices.objects import (
    DRIVER,
    allocation,
    claim,
    claim_template,
    device,
    device_class,
    from_template,
    has,
    resource_slice,
    user,
    wanting,
)
from tests.devices.reading import NO_DEVICES, chosen
from tests.differential.dice import Dice
from tests.support.processes import ROOT
from tests.support.world import World, stored

NONE = f"1 {NO_DEVICES}"
SAME_NUMA = [{"matchAttribute": f"{DRIVER}/numa"}]
BIG, SMALL = device("big", big=True), device("small", big=False)
TAKEN = claim("other") | {"status": {"allocation": allocation("a", "gpu-0")}}
ADMIN = {"adminAccess": True}


def numa(*values):
    return resource_slice("a", [device(f"gpu-{at}", numa=each) for at, each in enumerate(values)])


CASES = {
    "a greedy choice would fail": (
        [resource_slice("a", [BIG, SMALL])],
        claim("p", wanting(), wanting(1, has("big", ""))),
        ["small", "big"],
    ),
    "the first alternative that fits": (
        [resource_slice("a", 2)],
        claim("p", [wanting(3), wanting(2), wanting(1)]),
        ["gpu-0", "gpu-1"],
    ),
    "an alternative gives way to a later request": (
        [resource_slice("a", 2)],
        claim("p", [wanting(2), wanting(1)], wanting()),
        ["gpu-0", "gpu-1"],
    ),
    "matching attributes": (
        [numa(0, 1, 1)],
        claim("p", wanting(2), constraints=SAME_NUMA),
        ["gpu-1", "gpu-2"],
    ),
    "values of different types differ": (
        [numa(1, "1", True)],
        claim("p", wanting(2), constraints=SAME_NUMA),
        NONE,
    ),
    "a device without the attribute": ([resource_slice("a", 1)], claim("p", constraints=SAME_NUMA), NONE),
    "all": ([resource_slice("a", 2)], claim("p", wanting("All")), ["gpu-0", "gpu-1"]),
    "all needs one": ([], claim("p", wanting("All")), NONE),
    "all needs none taken": ([resource_slice("a", 2), TAKEN], claim("p", wanting("All")), NONE),
    "all is at most 32": ([resource_slice("a", 33)], claim("p", wanting("All")), NONE),
    "all needs a whole pool": (
        [resource_slice("a", 1, count=2)],
        claim("p", wanting("All")),
        "1 cannot allocate all devices while a resource pool is incomplete or invalid",
    ),
    "admin access to a taken device": (
        [resource_slice("a", 1), TAKEN],
        claim("p", wanting(**ADMIN)),
        ["gpu-0"],
    ),
    "only the newest generation": (
        [resource_slice("a", 2), resource_slice("new", [BIG], pool="a", generation=2, nodeName="a")],
        claim("p", wanting("All")),
        ["big"],
    ),
    "a pool that lists a device twice": (
        [resource_slice(name, 1, pool="a", count=2, nodeName="a") for name in "xy"],
        claim("p"),
        NONE,
    ),
    "one short, in any order": ([resource_slice("a", 31)], claim("p", *[wanting()] * 32), NONE),
    "over the limit": ([], claim("p", wanting(33)), "claim c0: 33 devices exceed the claim limit of 32"),
    "no such class": ([], claim("p", wanting(of="tpu")), "request r0: device class tpu does not exist"),
    "a selector that does not compile": (
        [],
        claim("p", wanting(1, "1 +")),
        "claim c0, request r0: a CEL selector does not compile: syntax error at line 1, column 3",
    ),
    "a failure is not a mismatch": (
        [resource_slice("a", [BIG])],
        claim("p", [wanting(1, has("x", "")), wanting()]),
        "1 claim c0, request r0/s0: a CEL selector fails: no such key: x",
    ),
    "a failure past the solution is not met": (
        [resource_slice("a", [BIG, device("bare")])],
        claim("p", wanting(1, has("big", ""))),
        ["big"],
    ),
    "an unknown field of a request": (
        [],
        claim("p", wanting(novel=1)),
        "claim c0: Berth does not support novel",
    ),
    "an unknown field of a device": (
        [resource_slice("a", [BIG | {"novel": 1}])],
        claim("p"),
        f"{NONE} (Berth does not support devices with novel)",
    ),
    "a claim that is full": (
        [],
        claim("p")
        | {"status": {"allocation": allocation("a"), "reservedFor": [{"uid": str(n)} for n in range(256)]}},
        "resourceclaim in use",
    ),
}


@pytest.mark.parametrize(("objects", "wanted", "expected"), CASES.values(), ids=CASES)
def test_devices_are_chosen(objects, wanted, expected):
    assert chosen(World(node("a"), device_class(), wanted, *objects), user("p")) == expected


def test_all_rules_out_only_the_nodes_where_it_cannot_be_met():
    whole = resource_slice("c", [device("x", numa=0)])
    world = World(*map(node, "abc"), device_class(), numa(0, 1), resource_slice("b", 1, count=2), whole)
    world.put(claim("p", wanting("All"), constraints=SAME_NUMA))
    assert world.verdict(user("p")) == {"c"}


def test_admin_access_leaves_the_device_free():
    world = World(
        node("a"), device_class(), resource_slice("a", 1), claim("watch", wanting(**ADMIN)), claim("p")
    )
    assert [chosen(world, user(name)) for name in ("watch", "p")] == [["gpu-0"], ["gpu-0"]]


def test_a_claim_named_twice_or_shared_is_allocated_once():
    world = World(
        node("a"), node("b"), device_class(), resource_slice("a", 2), resource_slice("b", 2), claim("c")
    )
    assert chosen(world, user("first", "c", "c")) == ["gpu-0"]
    assert world.verdict(user("second", "c")) == {"a"}
    assert chosen(world, user("second", "c")) == ["gpu-0"]


def test_a_shared_slice_reaches_the_nodes_that_it_selects_as_their_labels_change():
    where = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["x"]}]}]}
    world = World(
        node("a", zone="x"),
        node("b"),
        device_class(),
        resource_slice("rack", 1, nodeSelector=where),
        claim("p"),
    )
    assert world.verdict(user("p")) == {"a"}
    world.put(node("b", zone="x"))
    assert world.verdict(user("p")) == {"a", "b"}


def test_a_templates_claim_must_belong_to_the_pod_unless_the_pod_needs_none():
    asker = pod("p", **from_template("one"))
    world = World(node("a"), claim("c", owner=stored(pod("earlier"))))
    made = {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": "c"}]}
    assert "pod is not owner" in world.verdict(asker | {"status": made})
    assert world.verdict(asker | {"status": {"resourceClaimStatuses": [{"name": "c0"}]}}) == {"a"}


def test_stand_ins_are_judged_by_the_template_and_alike_nodes_are_solved_once(monkeypatch):
    solved, solve = [], fit.solve
    monkeypatch.setattr(fit, "solve", lambda *given: solved.append(1) or solve(*given))
    names = [f"n{index}" for index in range(50)]
    world = World(
        device_class(), claim_template("one"), *map(node, names), *(resource_slice(each, 2) for each in names)
    )
    manifests = [pod(f"p{index}", **from_template("one")) for index in range(101)]
    for each in manifests:
        each["metadata"]["uid"] = each["metadata"]["name"]

    outcomes = world.place(*map(Pod.cut, manifests))

    assert sum(isinstance(each, Placement) for each in outcomes) == 100
    assert len(solved) == 3  # with two devices free, one, and none


@pytest.mark.time_limits
def test_a_search_that_runs_out_of_time_rules_out_only_its_node(monkeypatch):
    monkeypatch.setattr(fit, "SEARCH_SECONDS", 0.05)
    # 24 requests for 23 devices that all differ to the selectors.
    requests = [wanting(1, has("serial", f"!= {index}")) for index in range(24)]
    devices = [device(f"d{index}", serial=index) for index in range(23)]
    world = World(node("a"), device_class(), resource_slice("a", devices), claim("p", *requests))
    assert world.verdict(user("p")) == f"1 {fit.TIMED_OUT}"

    monkeypatch.setattr(fit, "SEARCH_SECONDS", 0.5)  # enough for b on a slow machine
    world.put(node("b"), resource_slice("b", [device(f"d{index}", serial=99) for index in range(24)]))
    assert world.verdict(user("p")) == {"b"}


@pytest.mark.parametrize("seed", range(6))
def test_verdicts_that_are_kept_up_to_date_equal_fresh_ones(seed):
    dice = Dice(seed)
    if seed % 2:
        manifests = newer_cluster(dice)
        users = [newer_user(dice, f"p{index}") for index in range(10)]
    else:
        manifests = [each for _ in range(2) for each in random_cluster(dice)[0]]
        users = [random_user(dice, f"p{index}", [], may_ask_for_all=True) for index in range(6)]
    live = World(*(each for _, claims in users for each in claims))
    present = {}
    for step in range(60):
        changed = manifests[step] if step < len(manifests) else dice.choice(manifests)
        key = changed["kind"], changed["metadata"]["name"]
        if step >= len(manifests) and present.pop(key, None):
            live.remove(changed)
        else:
            live.put(present.setdefault(key, changed))
        asker = dice.choice(users)[0]
        live.snapshot.drop_hold(stored(asker)["metadata"]["uid"])
        fresh = World(*present.values(), *(each for _, claims in users for each in claims))
        for hold in live.snapshot.holds.values():
            fresh.snapshot.put_hold(hold)

        assert chosen(live, asker) == chosen(fresh, asker)


def test_cel_is_not_loaded_until_a_pod_has_claims():
    code = "import sys, tasks.jobs; assert 'celpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def test_claims_with_long_lists_that_match_nothing_get_their_verdict(monkeypatch):
    def listing(number):
        return has("uuid", f"in {[f'GPU-{number}-{index:014}' for index in range(400)]}")

    literals, literal = [], Evaluation.literal
    monkeypatch.setattr(Evaluation, "literal", lambda *given: literals.append(1) or literal(*given))
    world = World(device_class(), *(claim(f"c{each}", wanting(1, listing(each))) for each in range(8)))
    for name in (f"n{index}" for index in range(10)):
        devices = [device(f"d{index}", uuid=f"GPU-{name}-{index}") for index in range(8)]
        world.put(node(name), resource_slice(name, devices))

    assert world.verdict(user("p", *(f"c{each}" for each in range(8)))) == f"10 {NO_DEVICES}"
    assert 8 * 400 <= len(literals) < 8 * 410  # each was read once, and not once for each device
