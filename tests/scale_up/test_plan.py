"""Which nodes are ordered, with no server."""

from typing import NamedTuple

import pytest

from berth.kube.providers import annotations
from berth.model.kinds import NODES
from berth.model.node_group import Member, NodeGroup
from berth.model.requests.booking import empty_slots
from berth.model.requests.request import Request
from berth.placement.bookings.arrivals import ready_nodes
from berth.placement.bookings.fitting import fit
from berth.placement.bookings.pod_sets import pod_sets_of
from berth.placement.placer import Placer
from berth.policy.scale_up.daemons import daemon_pods, daemon_templates
from berth.policy.scale_up.plan import plan_nodes
from berth.policy.scale_up.templates import template_of
from berth_cli.sandbox.objects import HOST, ZONE, node, pod, pod_template, request
from tests.devices.objects import device_class, resource_slice
from tests.support.world import World, stored

GPU = "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
OWN = {"labelSelector": {"matchLabels": {"job": "own"}}}
APART = {"labels": {"job": "own"}, "affinity": {"podAntiAffinity": {REQUIRED: [OWN | {"topologyKey": HOST}]}}}
EVEN = {
    "labels": {"job": "own"},
    "topologySpreadConstraints": [OWN | {"topologyKey": ZONE, "maxSkew": 1}],
}


def group(name, cpu=4, largest=100, members=(), **capacity):
    given = {"cpu": str(cpu), "memory": "16Gi"} | {
        key.replace("_", "-"): each for key, each in capacity.items()
    }
    template = annotations.template({annotations.CAPACITY + key: each for key, each in given.items()}, {}, {})
    return NodeGroup(name, 0, largest, template, tuple(Member(each, each) for each in members))


def pods(count, cpu, **options):
    return count, {"cpu": cpu} | options


def together(key):
    return {"annotations": {"kueue.x-k8s.io/podset-required-topology": key}}


GROUPED = {"annotations": together("rack")["annotations"] | {"kueue.x-k8s.io/podset-group-name": "g"}}


def daemon(cpu, **options):
    return {"metadata": {"name": f"takes-{cpu}"}, "spec": pod_template("any", cpu, **options)}


class Case(NamedTuple):
    sets: list
    groups: list
    ordered: dict | None
    held: int = 0
    cluster: tuple = ()
    daemons: tuple = ()


BY_DEVICES = (node("old"), resource_slice("old", 1), device_class(extendedResourceName=GPU))
CASES = {
    "GPUs that only devices serve": Case(
        [pods(2, 1, resources={GPU: 1})], [group("a", members=["old"])], None, cluster=BY_DEVICES
    ),
    "those, if the provider counts them": Case(
        [pods(2, 1, resources={GPU: 1})],
        [group("a", members=["old"], gpu_count="1")],
        {"a": 1},
        1,
        BY_DEVICES,
    ),
    "free room first": Case([pods(5, 2)], [group("a")], {"a": 2}, 2, (node("old"),)),
    "large pods first, small ones in the gaps": Case([pods(3, 1), pods(3, 3)], [group("a")], {"a": 3}),
    "a DaemonSet takes its share": Case([pods(4, 2)], [group("a")], {"a": 4}, daemons=(daemon("100m"),)),
    "a DaemonSet for other nodes does not": Case(
        [pods(4, 2)], [group("a")], {"a": 2}, daemons=(daemon(1, nodeSelector={"pool": "b"}),)
    ),
    "the pod limit": Case([pods(5, "1m")], [group("a", maxPods="2")], {"a": 3}),
    "least waste": Case([pods(2, 3)], [group("a", 4), group("b", 6), group("c", 16)], {"b": 1}),
    "no GPUs for pods that use none": Case(
        [pods(1, 4)], [group("a", gpu_count="1"), group("b", 64)], {"b": 1}
    ),
    "a group for each set": Case(
        [pods(9, 2), pods(2, 2, resources={GPU: 8})],
        [group("cpu"), group("gpu", gpu_count="8")],
        {"cpu": 4, "gpu": 2},
    ),
    "two groups where neither will do": Case(
        [pods(3, 4)], [group("a", largest=2), group("b", largest=2)], {"a": 2, "b": 1}
    ),
    "one group rather than two": Case([pods(3, 4)], [group("a", largest=2), group("b", 5)], {"b": 3}),
    "nothing past the limit": Case([pods(3, 4)], [group("a", largest=2)], None),
    "nothing if one set fits nowhere": Case([pods(1, 1), pods(1, 5)], [group("a")], None),
    "labels": Case(
        [pods(1, 4, nodeSelector={"pool": "b"})], [group("a"), group("b", 8, labels="pool=b")], {"b": 1}
    ),
    "taints": Case([pods(1, 4)], [group("a", taints="own=x:NoSchedule"), group("b", 8)], {"b": 1}),
    "a member knows better than the annotations": Case(
        [pods(2, 2)],
        [group("a", members=["old"])],
        {"a": 2},
        cluster=(node("old", "3900m"), pod("busy", 3, node="old")),
    ),
    "pods that repel each other": Case([pods(3, 1, **APART)], [group("a")], {"a": 2}, 1, (node("old"),)),
    "a spread over zones": Case(
        [pods(4, 4, **EVEN)],
        [group("a", labels=f"{ZONE}=a"), group("b", labels=f"{ZONE}=b")],
        {"a": 2, "b": 2},
        cluster=(node("a0", 1, zone="a"), node("b0", 1, zone="b")),
    ),
    "one domain, with the free room in it": Case(
        [pods(3, 4, **together("rack"))],
        [group("b", labels="rack=b")],
        {"b": 2},
        1,
        tuple(node(name, labels={"rack": name[0]}) for name in ("a0", "a1", "b0")),
    ),
    "one domain is never split over groups": Case(
        [pods(2, 4, **together("rack"))],
        [group(name, largest=1, labels=f"rack={name}") for name in "ab"],
        None,
    ),
    "a leader leaves its free room to join its workers": Case(
        [pods(1, 1, **GROUPED), pods(2, 4, **GROUPED)],
        [group("b", labels="rack=b")],
        {"b": 3},
        0,
        (node("a0", 5, labels={"rack": "a"}),),
    ),
    "a leader's node is of its workers' rack": Case(
        [pods(1, 1, **GROUPED), pods(2, 4, **GROUPED)],
        [group("a", 1, labels="rack=a"), group("b", labels="rack=b")],
        {"b": 3},
    ),
    "one host": Case(
        [pods(3, 2, **together(HOST))], [group("a"), group("b", 8)], {"b": 1}, 0, (node("old"),)
    ),
    "many nodes": Case([pods(2000, 1)], [group("a", 8, largest=1000)], {"a": 250}),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_order(case):
    templates = [pod_template(f"t{index}", **options) for index, (_, options) in enumerate(case.sets)]
    world = World(*case.cluster, *templates)
    snapshot, placer = world.snapshot, Placer(world.snapshot)
    asked = Request.cut(stored(request("r", {f"t{index}": each[0] for index, each in enumerate(case.sets)})))
    sets = pod_sets_of(snapshot, asked)
    wanted, before = empty_slots(sets, 1), (dict(snapshot.holds), dict(snapshot.objects(NODES)))
    miss = fit(placer, asked, sets, wanted, ready_nodes(snapshot))
    daemons = daemon_pods(snapshot, daemon_templates(case.daemons))
    shapes = [template_of(snapshot, each, daemons) for each in case.groups]

    plan = plan_nodes(placer, asked, wanted, miss, shapes, {each.name: each.room(0) for each in case.groups})

    assert (plan and plan.counts) == case.ordered
    assert (snapshot.holds, snapshot.objects(NODES)) == before
    if plan:
        assert len(plan.slots) == len(wanted)
        assert sum(bool(slot.node) for slot in plan.slots) == len(plan.placements) == case.held
        assert {slot.node for slot in plan.slots} <= {"", *before[1]}
