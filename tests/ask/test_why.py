"""What `berth why` finds, with no server."""

import pytest

from berth.model.pod import Pod
from berth.model.vm import ANNOTATIONS, VirtualMachine
from berth.policy.why.subjects import why_pods, why_running_vm
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from tests.ask.objects import affinity, daemon
from tests.support.world import World, stored

BUSY = [node("a", 4), pod("big", 2, node="a", labels={"app": "x"}), pod("small", 1, node="a")]
TAINT = [{"key": "team", "value": "ml", "effect": "NoSchedule"}]
ADD = "Add 1 node like a."

CASES = {
    "a little too large": (
        BUSY,
        [pod("p", "1200m")],
        ["Lower its cpu request from 1200m to 1.", "Free room on a: end or move pod default/small.", ADD],
    ),
    "much too large": (
        BUSY,
        [pod("p", 3)],
        ["Free room on a: end or move pod default/big.", "Lower its cpu request from 3 to 1.", ADD],
    ),
    "larger than any node": ([node("a", 4)], [pod("p", 5)], ["Lower its cpu request from 5 to 4."]),
    "a daemon stays": ([node("a", 4), daemon("d", 4, "a")], [pod("p", 1)], []),
    "a static pod stays": (
        [node("a", 4), pod("etcd-a", 4, node="a", annotations={"kubernetes.io/config.mirror": "x"})],
        [pod("p", 1)],
        [],
    ),
    "cordon": ([node("a", unschedulable=True)], [pod("p")], ["Uncordon node a.", ADD]),
    "taint": ([node("a", taints=TAINT)], [pod("p")], ["Tolerate the taint team=ml:NoSchedule."]),
    "selector": (
        [node("a", labels={"os": "x"})],
        [pod("p", nodeSelector={"os": "x", "disk": "ssd"})],
        ["Drop disk=ssd from its nodeSelector."],
    ),
    "anti-affinity": (
        BUSY,
        [pod("p", affinity=affinity("podAntiAffinity", "x"))],
        [
            "Free room on a: end or move pod default/big.",
            "Make its podAntiAffinity preferred instead of required.",
            ADD,
        ],
    ),
    "two things at once": ([node("a", 1, taints=TAINT)], [pod("p", 2)], []),
    "several pods": (
        [node("a", 4)],
        [pod(f"p{n}", 1) for n in range(5)],
        ["Lower each pod's cpu request from 1 to 800m.", "Ask for 4 pods instead of 5.", ADD],
    ),
}


def why(world, *pods):
    return why_pods(world.snapshot, world.settings, [Pod.cut(stored(each)) for each in pods])


@pytest.mark.parametrize("case", CASES)
def test_it_proposes_only_changes_that_work_the_smallest_first(case):
    cluster, pods, changes = CASES[case]
    world = World(*cluster)
    before = dict(world.snapshot.holds)
    found = why(world, *pods)
    assert found.blocked
    assert found.changes == changes
    assert world.snapshot.holds == before


def test_it_names_each_nodes_obstacle_and_those_who_hold_what_is_short():
    found = why(World(*BUSY, node("t", taints=TAINT), pod("elsewhere", 4, node="t")), pod("p", 3))
    assert [(each.reason, each.examples) for each in found.blockers] == [
        ("Insufficient cpu", ["a"]),
        ("had untolerated taint(s)", ["t"]),
    ]
    assert [(each.name, each.amounts) for each in found.holders] == [
        ("pod default/big", {"cpu": "2"}),
        ("pod default/small", {"cpu": "1"}),
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"node": "a"}, "It is bound to node a"),
        ({"scheduler": "other"}, 'It is for scheduler "other", not for Berth. There is room now, on a.'),
        ({"schedulingGates": [{"name": "g"}]}, "It is held by schedulingGates"),
    ],
)
def test_it_says_when_room_is_not_the_matter(options, said):
    assert why(World(node("a")), pod("p", **options)).state.startswith(said)


def test_a_vm_that_cannot_grow_is_told_who_is_beside_it():
    sizes = {"permit": '{"vCPUs":1,"mem":"1Gi"}', "requested": '{"vCPUs":2,"mem":"1Gi"}'}
    annotations = {ANNOTATIONS[name]: text for name, text in sizes.items()}
    machine = stored(vm("db", 1, max_cpu=4, autoscaling=True, annotations=annotations))
    runner = stored(runner_pod(machine, node="a"))
    world = World(*BUSY, machine, runner)

    def asked():
        return why_running_vm(world.snapshot, world.settings, VirtualMachine.cut(machine), Pod.cut(runner))

    assert asked().state == "It runs on a, and asks for 1 more cpu. The node has too little cpu free."
    assert asked().changes == ["Free room on a: end or move pod default/small."]
    world.remove(BUSY[2])
    assert not asked().blocked
