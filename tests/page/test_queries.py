"""Room by part, holder and group, on a snapshot."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from berth.errors import UserError
from berth.model.hold import HoldState, hold_for, nomination_for
from berth.model.pod import Pod
from berth.model.requests.booking import slot_id
from berth.policy.overview import totals
from berth.policy.overview.selecting import parse_selector
from berth.policy.overview.shares import Split
from berth_cli.sandbox.objects import node, pod, runner_pod
from tests.devices import objects as dra
from tests.gangs.objects import GPU, RACK, gpu_node, gpu_pod, member
from tests.neon.objects import scaling
from tests.support.world import World, stored


def slim(manifest):
    return Pod.cut(stored(manifest))


def split(world, name, resource=GPU):
    return totals.shares_of(world.snapshot).nodes[name].resources[resource]


def held(world, name, resource=GPU):
    found = totals.holders(totals.shares_of(world.snapshot).nodes[name].holdings, resource)
    return [(each.ref.kind, each.ref.name, each.state, each.amount(resource)) for each in found]


def test_a_node_is_split_among_pods_slots_and_nominations():
    world = World(gpu_node("a", 10), gpu_pod("runs", 4, node="a"))
    gang = slim(member("m", "team", 2)).shape.gang.key
    for owner, name, gpus, kept in (("uid", "booking", 3, False), (gang, "team", 2, True)):
        stand_in = slim(gpu_pod(name, gpus))._replace(uid=slot_id(owner, "0"))
        world.snapshot.put_hold(hold_for(stand_in, "a", HoldState.SLOT)._replace(kept=kept))
    world.snapshot.put_hold(nomination_for("urgent", slim(gpu_pod("urgent", 5)), "a"))
    assert split(world, "a") == Split(10, running=4, booked=3, kept=3)
    assert held(world, "a") == [
        ("pod", "runs", "running", 4),
        ("request", "booking", "booked", 3),
        ("gang", "team", "kept for a replacement", 2),
        ("pod", "urgent", "kept until it fits", 1),  # its victim has yet to go
    ]
    world.remove(gpu_pod("runs"))
    assert split(world, "a") == Split(10, booked=3, kept=7)


def test_a_vms_buffer_is_kept_until_its_permit_is_known():
    machine = stored(scaling("db", 1, max_cpu=4))
    world = World(node("a", 8), machine)
    runner = hold_for(slim(runner_pod(machine, node="a")), "a", HoldState.BOUND)
    world.snapshot.put_hold(runner._replace(amounts=runner.amounts | {"cpu": 4000}))
    assert held(world, "a", "cpu") == [("vm", "db", "kept for growth", 3000), ("vm", "db", "running", 1000)]
    world.put(scaling("db", 1, max_cpu=4, approved=4))
    assert split(world, "a", "cpu") == Split(8000, running=4000, free=4000)


def test_cordoned_room_is_not_free_and_an_overfilled_node_is_marked():
    world = World(gpu_node("a", unschedulable=True), gpu_node("b", 1))
    world.put(gpu_pod("p", node="a"), gpu_pod("q", 2, node="b"))
    assert (split(world, "a"), split(world, "b")) == (Split(4, 1, unavailable=3), Split(1, 2))
    shares = totals.shares_of(world.snapshot)
    assert [shares.nodes[name].marks for name in "ab"] == [["cordoned"], ["overfilled"]]


def test_devices_count_by_their_shares_and_a_shared_claim_counts_once():
    devices = [dra.shared("gpu-0"), dra.device("gpu-1"), dra.device("gpu-2")]
    world = World(node("a"), dra.device_class(), dra.resource_slice("a", devices))
    assert split(world, "a", "gpu") == Split(3, free=3)
    whole = dra.claim("whole") | {"status": {"allocation": dra.allocation("a", "gpu-1")}}
    world.put(whole, dra.claim("part", dra.wanting(memory="250")))
    assert split(world, "a", "gpu") == Split(3, free=2, unavailable=1)
    world.put(dra.user("one", "whole", node="a"), dra.user("two", "whole", node="a"))
    world.place(dra.user("part"))
    assert split(world, "a", "gpu") == Split(3, running=1.25, free=1.75)
    assert [(name, amount) for _, name, _, amount in held(world, "a", "gpu")] == [
        ("one", 1),
        ("part", 0.25),
        ("two", 0),
    ]


def test_an_extended_resource_counts_once_whether_a_plugin_or_devices_serve_it():
    world = World(gpu_node("plugin", 1), node("dra"), dra.resource_slice("dra", 2))
    world.put(dra.device_class(extendedResourceName=GPU))
    world.place(*(gpu_pod(f"p{number}") for number in range(3)))
    assert (split(world, "plugin"), split(world, "dra")) == (Split(1, 1), Split(2, 2))


def test_nodes_are_grouped_by_any_label_or_by_pool_or_else_by_size():
    world = World(
        *(gpu_node(f"n{number}", rack="r1") for number in (10, 9)),
        node("gke", labels={"cloud.google.com/gke-nodepool": "blue", RACK: ""}),
        node("plain", 2),
    )
    nodes = totals.shares_of(world.snapshot).nodes.values()

    def names(by):
        return [(group, [each.node.name for each in own]) for group, own in totals.grouped(nodes, by).items()]

    assert names(RACK) == [('""', ["gke"]), ("r1", ["n9", "n10"]), ("(none)", ["plain"])]
    assert names("pool") == [("2 cpu", ["plain"]), (f"64 cpu, 4 {GPU}", ["n9", "n10"]), ("blue", ["gke"])]


_NAMES = st.sampled_from("abc")
_CHANGES = st.one_of(
    st.builds(gpu_node, _NAMES, st.integers(0, 6), unschedulable=st.booleans()),
    st.builds(gpu_pod, st.sampled_from("pqrs"), st.integers(1, 3), node=_NAMES, namespace=_NAMES),
    st.builds(pod, st.sampled_from("pqrs"), st.integers(1, 64), node=_NAMES),
)


@settings(max_examples=25)
@given(st.lists(st.tuples(_CHANGES, st.booleans()), max_size=12))
def test_figures_that_are_kept_up_to_date_equal_those_of_a_fresh_snapshot(changes):
    followed, fresh = World(), World()
    for manifest, comes in changes:
        for world in (followed, fresh):
            (world.put if comes else world.remove)(manifest)
        totals.shares_of(followed.snapshot)

    def figures(world):
        shares = totals.shares_of(world.snapshot)
        rooms = {name: each.resources for name, each in shares.nodes.items()}
        return rooms, totals.by_namespace(shares, shares.nodes.values())

    rooms, namespaces = figures(followed)
    assert (rooms, namespaces) == figures(fresh)
    for resource in (GPU, "cpu"):
        on_nodes = sum(own.get(resource, Split()).running for own in rooms.values())
        assert on_nodes == sum(own.get(resource, Split()).total for own in namespaces.values())


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("app=web", True),
        (" app == web , a.b/n>2 ", True),
        ("app!=web", False),
        ("other!=web", True),
        ("app in (db, web),!other", True),
        ("app notin (db,web)", False),
        ("app,empty=", True),
        ("a.b/n<3", False),
    ],
)
def test_a_selector_is_read_as_kubectl_reads_it(text, matches):
    assert parse_selector(text).matches({"app": "web", "a.b/n": "3", "empty": ""}) == matches


@pytest.mark.parametrize(
    "text", ["a=b,", "=b", "!a=b", "a in b", "a in (b", "a b", "a>b", "a<", "a=é", "a" * 5000]
)
def test_a_bad_selector_is_refused(text):
    with pytest.raises(UserError, match="label selector"):
        parse_selector(text)


def test_a_device_whose_name_starts_like_a_resource_in_bytes_is_still_counted():
    held = {"memory": 2048, "memory.example.com/bank": 2048, "storage.example.com/disk": 0.5}
    assert totals.listed(held) == "2,048 memory.example.com/bank, 0.5 storage.example.com/disk, 2Ki memory"
