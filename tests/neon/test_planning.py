"""Scores for runner pods and the choice of VMs to move, with no server."""

import pytest

from berth.model.migration import Migration, migration_for
from berth.policy.migration import plan_moves
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from tests.neon.objects import MOVABLE
from tests.support.world import World


def runner(cpu=1, slots=1):
    return runner_pod(vm("new", cpu, slots), cpu=cpu, memory=f"{slots}Gi")


def loaded(name, cpu, total=10):
    return [node(name, total, f"{total}Gi"), pod(f"on-{name}", cpu, f"{cpu}Gi", node=name)]


@pytest.mark.parametrize(("load", "points"), [(1, 56), (4, 75), (8, 100), (9, 50), (10, 0)])
def test_the_curve_counts_the_candidate(load, points):
    assert World(*loaded("a", load - 1)).scores(runner()) == {"a": points}


def test_the_curve_follows_its_settings_and_the_worse_resource():
    world = World(node("a", 10, "10Gi"), vm_score_empty=0, vm_score_peak=0.5, vm_score_full=0.2)
    assert [world.scores(runner(*size))["a"] for size in [(5, 5), (5, 1), (10, 5)]] == [100, 20, 20]
    assert World(node("a", 10, "10Gi"), vm_score_peak=1).scores(runner(10, 10)) == {"a": 100}


def test_479_scores_scale_with_the_nodes_size_and_stay_in_range():
    assert World(*loaded("small", 0, 8), *loaded("large", 0, 96)).scores(runner()) == {
        "small": 4,
        "large": 50,
    }


def test_1387_with_randomize_both_of_two_like_nodes_get_picked():
    world = World(*loaded("a", 1), *loaded("b", 6), vm_score_randomize=True)
    assert {world.choice(runner()) for _ in range(100)} == {"a", "b"}
    assert all(1 <= world.scores(runner())["a"] <= 62 for _ in range(100))


def test_a_migrations_target_stays_below_the_watermark_if_it_can():
    target = runner()
    migration = {"apiVersion": "vm.neon.tech/v1", "kind": "VirtualMachineMigration", "controller": True}
    target["metadata"]["ownerReferences"].append(migration)
    world = World(*loaded("a", 7), *loaded("b", 0), vm_watermark=0.75)
    assert (world.choice(runner()), world.choice(target)) == ("a", "b")


def guests(on="a", labels=MOVABLE, **sizes):
    """VMs of (cpus, gibibytes), with their runners, oldest first."""
    for age, (name, size) in enumerate(sizes.items()):
        machine = vm(name, *size, labels=labels)
        running = runner_pod(machine, node=on)
        running["metadata"]["creationTimestamp"] = f"2026-01-01T00:00:{age:02}Z"
        yield from (machine, running)


def nodes(*names, **spec):
    return [node(name, 10, "10Gi", **spec) for name in names]


PLANS = {
    "at the watermark": ([*nodes("a", "b"), *guests(x=(9, 1))], {}, []),
    "the oldest that cures it": ([*nodes("a", "b"), *guests(x=(2, 1), y=(7, 1), w=(1, 1))], {}, ["x"]),
    "one rather than two older": (
        [*nodes("a", "b"), *guests(x=(1, 1), y=(1, 1), z=(3, 1), w=(6, 1))],
        {},
        ["z"],
    ),
    "one for both resources": ([*nodes("a", "b"), *guests(x=(7, 1), y=(1, 7), z=(3, 3))], {}, ["z"]),
    "two if one will not do": (
        [*nodes("a", "b"), pod("p", 8, node="a"), *guests(x=(1, 1), y=(2, 1), z=(1, 1))],
        {},
        ["x", "y"],
    ),
    "what helps, if nothing cures it": (
        [*nodes("a", "b"), pod("p", 10, node="a"), *guests(x=(1, 1))],
        {"vm_watermark": 0.5},
        ["x"],
    ),
    "not opted in": ([*nodes("a", "b"), *guests(labels={}, x=(5, 1), y=(5, 1))], {}, []),
    "no other node": ([*nodes("a"), *guests(x=(5, 1), y=(5, 1))], {}, []),
    "the other would pass its watermark": (
        [*nodes("a"), *loaded("b", 5), *guests(x=(5, 1), y=(5, 1))],
        {},
        [],
    ),
    "the other is cordoned": (
        [*nodes("a"), *nodes("b", unschedulable=True), *guests(x=(5, 1), y=(5, 1))],
        {},
        [],
    ),
    "two small ones, as the large one fits nowhere": (
        [*nodes("a"), *loaded("b", 8), *loaded("c", 8), *guests(big=(9, 1), x=(1, 1), y=(1, 1))],
        {},
        ["x", "y"],
    ),
    "room for one is promised once": (
        [*nodes("a", "b", "c"), *guests(x=(5, 1), y=(5, 1)), *guests("b", v=(5, 1), w=(5, 1))],
        {},
        ["x"],
    ),
    "turned off": ([*nodes("a", "b"), *guests(x=(5, 1), y=(5, 1))], {"max_migrations": 0}, []),
}


def plan(world, moving=(), resting=()):
    migrations = [Migration.cut(migration_for("default", f"{name}-runner", name)) for name in moving]
    moves = plan_moves(world.snapshot, world.settings, migrations, resting)
    return [hold.pod.name.removesuffix("-runner") for hold in moves]


@pytest.mark.parametrize(("manifests", "settings", "moved"), PLANS.values(), ids=PLANS)
def test_which_vms_move(manifests, settings, moved):
    world = World(*manifests, **settings)
    holds = dict(world.snapshot.holds)
    assert plan(world) == moved
    assert world.snapshot.holds == holds


def test_a_move_under_way_counts_at_both_ends_before_its_target_exists():
    world = World(*nodes("a", "b", "c"), *guests(x=(5, 1), y=(5, 1)), *guests("b", v=(5, 1), w=(5, 1)))
    assert plan(world, moving=["x"]) == []
    world.put(*nodes("d"))
    assert plan(world, moving=["x"]) == ["v"]


def test_a_resting_vm_is_passed_over():
    assert plan(World(*nodes("a", "b"), *guests(x=(5, 1), y=(5, 1))), resting=["default/x"]) == ["y"]
