"""What a group's next node is taken to be like, with no server."""

import pytest

from berth.model.kinds import NODES
from berth.model.shape import shape_of
from berth.policy.scale_up.daemons import daemon_pods, daemon_templates, expect_daemons
from berth.policy.scale_up.outcome import why_no_order
from berth.policy.scale_up.templates import template_of
from berth_cli.sandbox.objects import node, pod
from tests.scale_up.test_plan import GPU, daemon, group
from tests.support.world import World

CILIUM = "ignore-taint.cluster-autoscaler.kubernetes.io/cilium-agent-not-ready"


def tainted(*keys):
    return {"taints": [{"key": key, "effect": "NoSchedule"} for key in keys]}


def template(members, *others, daemons=(), settings=None, **capacity):
    world = World(*(node(f"n{at}", **each) for at, each in enumerate(members)), *others, **(settings or {}))
    found = group("a", members=[f"n{at}" for at in range(len(members))], **capacity)
    return template_of(world.snapshot, found, daemon_pods(world.snapshot, daemon_templates(daemons)))


def static(host, cpu):
    return pod(f"proxy-{host}", cpu, node=host, annotations={"kubernetes.io/config.mirror": "hash"})


def owned(host, cpu, name, kind="DaemonSet", **options):
    made = pod(f"{name}-on-{host}", cpu, node=host, **options)
    made["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return made


@pytest.mark.parametrize(
    ("members", "listed", "expected"),
    [
        ([{}, tainted("hand")], "", []),
        ([tainted("hand"), {}], "", []),
        ([tainted("own"), tainted("own", "hand")], "", ["own"]),
        ([tainted("own"), {}, tainted("own")], "", ["own"]),
        ([tainted("own"), {}], "own:NoSchedule", ["own"]),
        ([{}, {}], "outdated:NoSchedule", []),
        ([tainted("own")], "", ["own"]),
        ([tainted("hand")], "own:NoSchedule", ["own"]),
        ([], f"{CILIUM}=true:NoExecute,own:NoSchedule", ["own"]),
        ([], "startup-taint.cluster-autoscaler.kubernetes.io/driver:NoSchedule", []),
        ([tainted("node.cilium.io/agent-not-ready", "ebs.csi.aws.com/agent-not-ready")], "", []),
        ([tainted("status-taint.cluster-autoscaler.kubernetes.io/x", "NodeWithImpairedVolumes")], "", []),
        ([tainted("example.com/warming")], "", []),
    ],
)
def test_taints(members, listed, expected):
    found = template(members, taints=listed, settings={"startup_taints": "example.com/warming"})
    assert [each.key for each in found.node.taints] == expected


@pytest.mark.parametrize("odd_one", range(3))
@pytest.mark.parametrize(
    "odd",
    [
        {"cpu": 64},
        {"cpu": 1},
        {"resources": {GPU: 7}},
        {"resources": {GPU: 0}},
        {"resources": {GPU: 8, "example.com/dongle": 1}},
        {"labels": {"pool": "b", "debug": "true"}},
        {"labels": {}},
    ],
)
def test_one_odd_member_changes_nothing(odd, odd_one):
    usual = {"cpu": 8, "resources": {GPU: 8}, "labels": {"pool": "a"}}
    found = template([usual | odd if at == odd_one else usual for at in range(3)]).node
    alike = template([usual] * 3).node
    assert (found.labels, found.allocatable) == (alike.labels, alike.allocatable)
    assert (found.labels["pool"], found.allocatable["cpu"], found.allocatable[GPU]) == ("a", 8000, 8)


@pytest.mark.parametrize("step", [1, -1])
def test_the_provider_breaks_a_tie(step):
    members = [{"cpu": "3900m", "labels": {"pool": "a"}}, {"cpu": 16, "labels": {"pool": "b"}}][::step]
    found = template(members, labels="pool=a").node
    assert (found.labels["pool"], found.allocatable["cpu"]) == ("a", 3900)


def test_new_nodes_are_not_recognised_by_a_label_that_differs_from_node_to_node():
    found = template([{"labels": {"pool": "a", "rack": rack}} for rack in "xy"])
    assert "rack" in found.node.labels
    assert found.recognised.labels == {"pool": "a"}


DECLARED = {"annotations": {"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"}}


@pytest.mark.parametrize(
    ("running", "daemons", "charged"),
    [
        pytest.param([], [daemon(1)], 1000, id="a DaemonSet with no pod yet"),
        pytest.param(
            [], [daemon(1, fromTheFuture=True)], 1000, id="one with a field that Berth does not know"
        ),
        pytest.param([owned(f"n{at}", 1, "takes-1") for at in (0, 1)], [daemon(1)], 1000, id="once"),
        pytest.param(
            [owned(f"n{at}", 2, "takes-1") for at in (0, 1)], [daemon(1)], 2000, id="with a sidecar"
        ),
        pytest.param([static("n0", 1), static("n1", 1)], [], 1000, id="a static pod"),
        pytest.param([static("n0", 1)], [], 0, id="one node's static pod"),
        pytest.param(
            [owned(f"n{at}", 1, "x", "Agent", **DECLARED) for at in (0, 1)], [], 1000, id="declared"
        ),
        pytest.param([owned(f"n{at}", 1, "x", "ReplicaSet") for at in (0, 1)], [], 0, id="ordinary pods"),
    ],
)
def test_what_a_new_node_is_charged_for(running, daemons, charged):
    found = template([{}, {}], *running, daemons=daemons)
    assert sum(each.shape.requests["cpu"] for each in found.daemons) == charged


@pytest.mark.parametrize("present", [[], [static("new", 2)], [owned("new", 1, "takes-1")]])
def test_a_node_that_is_starting_is_charged_once_for_all_that_is_to_come(present):
    usual = template([{}], static("n0", 2)).daemons
    snapshot = World(node("new", 8, **tainted(CILIUM)), *present).snapshot
    declared = daemon_pods(snapshot, daemon_templates([daemon(1)]))
    expect_daemons(snapshot, snapshot.objects(NODES)["new"], usual, declared)
    assert snapshot.nodes.free("cpu")[snapshot.nodes.row_of["new"]] == 5000


def test_a_taint_that_prevents_an_order_is_named():
    groups = [group(name, 1) for name in "abc"] + [group("z", taints="team=x:NoSchedule")]
    templates = {each.name: template_of(World().snapshot, each, []) for each in groups}
    wanted = {"namespace": "default", "requests": {"cpu": 4000}}
    assert "z has the untolerated taint team=x:NoSchedule" in why_no_order(
        groups, templates, [shape_of(wanted)], 0
    )
    tolerant = shape_of(wanted | {"tolerations": [{"operator": "Exists"}]})
    assert "taint" not in why_no_order(groups[-1:], templates, [tolerant], 0)
