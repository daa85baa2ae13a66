"""A pod that a rule refused is bound once the cause goes. The safety sweep is off."""

import pytest

from berth_cli.sandbox.objects import ZONE, namespace, node, pod
from tests.support.constraints import (
    avoiding,
    container,
    expression,
    listening,
    near,
    on_nodes,
    skew,
    spread,
    term,
)
from tests.support.waiting import eventually

WEB, DB = {"labels": {"app": "web"}}, {"labels": {"app": "db"}}
RED = {"matchLabels": {"team": "red"}}
TAINTED = node("a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
ZONES = [node("a", zone="east"), node("b", zone="west", unschedulable=True)]
BY_ZONE = WEB | spread(skew("web"))


def other(on="a", **options):
    return pod("other", node=on, scheduler="default-scheduler", **options)


def creating(manifest):
    return lambda cluster: cluster.create(manifest)


def patching(kind, name, **changes):
    return lambda cluster: cluster.patch(kind, name, changes)


def relabelling(kind, name, labels):
    return patching(kind, name, metadata={"labels": labels})


def deleting(kind="Pod", name="other", **options):
    return lambda cluster: cluster.delete(kind, name, **options)


def shrinking(cluster):
    path = cluster.path("Pod", "other/resize")
    patch = {"spec": {"containers": [container(cpu="1")]}}
    cluster.call("PATCH", path, patch, "application/strategic-merge-patch+json")


# What is there, the waiting pod, a part of its refusal, and the cure. It is then bound to "a".
CASES = {
    "the first node comes": ([], {}, "no nodes available", creating(node("a"))),
    "a node is uncordoned": (
        [node("a", unschedulable=True)],
        {},
        "were unschedulable",
        patching("Node", "a", spec={"unschedulable": False}),
    ),
    "a taint is lifted": ([TAINTED], {}, "untolerated taint", patching("Node", "a", spec={"taints": None})),
    "the pod gains a toleration": (
        [TAINTED],
        {"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]},
        "untolerated taint",
        patching(
            "Pod",
            "waiter",
            spec={"tolerations": [{"operator": "Exists", "effect": "NoExecute"}, {"key": "gpu"}]},
        ),
    ),
    "a node gains the label": (
        [node("a")],
        {"nodeSelector": {"disk": "ssd"}},
        "node affinity/selector",
        relabelling("Node", "a", {"disk": "ssd"}),
    ),
    "the named node comes": (
        [node("b")],
        on_nodes([expression("metadata.name", "In", "a")]),
        "[NodeAffinity]",
        creating(node("a")),
    ),
    "a node grows": (
        [node("a", 1)],
        {"cpu": 2},
        "Insufficient cpu",
        lambda cluster: cluster.patch_status("Node", "a", {"allocatable": {"cpu": "2"}}),
    ),
    "a pod shrinks in place": ([node("a"), other(cpu=4)], {}, "Insufficient cpu", shrinking),
    "a pod frees its place": ([node("a", pods=1), other()], {}, "Too many pods", deleting()),
    "the last gate is removed": (
        [node("a")],
        {"schedulingGates": [{"name": "example.com/wait"}]},
        "scheduling gates",
        patching("Pod", "waiter", spec={"schedulingGates": None}),
    ),
    "a port is freed": ([node("a"), other(**listening(80))], listening(80), "free ports", deleting()),
    "spread: a node gains the label": (
        [node("a")],
        BY_ZONE,
        "missing required label",
        relabelling("Node", "a", {ZONE: "east"}),
    ),
    "spread: the empty zone gets a pod": (
        [*ZONES, other(**WEB)],
        BY_ZONE,
        "spread",
        creating(pod("third", node="b", **WEB)),
    ),
    "spread: the empty zone goes": ([*ZONES, other(**WEB)], BY_ZONE, "spread", deleting("Node", "b")),
    "spread: a peer begins to terminate": ([*ZONES, other(**WEB)], BY_ZONE, "spread", deleting(grace=600)),
    "spread: a peer is relabelled": (
        [*ZONES, other(**WEB)],
        BY_ZONE,
        "spread",
        relabelling("Pod", "other", {"app": "db"}),
    ),
    "affinity: Berth places the peer": (
        [node("a")],
        near(term("db")),
        "pod affinity",
        creating(pod("db", **DB)),
    ),
    "affinity: a pod is relabelled into a peer": (
        [node("a"), other()],
        near(term("db")),
        "pod affinity",
        relabelling("Pod", "other", {"app": "db"}),
    ),
    "affinity: the last peer of a self-affine pod leaves": (
        [*ZONES, other("b", **WEB)],
        WEB | near(term("web")),
        "pod affinity",
        deleting(),
    ),
    "affinity: a namespace is relabelled": (
        [node("a"), namespace("red"), other(namespace="red", **DB)],
        near(term("db", namespaceSelector=RED)),
        "pod affinity",
        relabelling("Namespace", "red", {"team": "red"}),
    ),
    "anti-affinity: a pod that matches one term of two leaves": (
        [node("a"), other(**DB)],
        avoiding(term("db"), term("cache")),
        "match pod anti-affinity",
        deleting(),
    ),
    "anti-affinity: the pod whose own term blocked it leaves": (
        [node("a"), other(**avoiding(term("web")))],
        WEB,
        "existing pods anti-affinity",
        deleting(),
    ),
    "anti-affinity: the pod itself is relabelled": (
        [node("a"), other(**avoiding(term("web")))],
        WEB,
        "existing pods anti-affinity",
        relabelling("Pod", "waiter", {"app": "db"}),
    ),
    "anti-affinity: a namespace is relabelled": (
        [node("a"), namespace("red", {"team": "red"}), other(namespace="red", **DB)],
        avoiding(term("db", namespaceSelector=RED)),
        "match pod anti-affinity",
        relabelling("Namespace", "red", {"team": "blue"}),
    ),
}


@pytest.mark.parametrize(("there", "options", "reason", "cure"), CASES.values(), ids=CASES)
def test_a_waiting_pod_is_bound_when(cluster, berth, there, options, reason, cure):
    for manifest in [*there, pod("waiter", **options)]:
        cluster.create(manifest)
    berth.start(workers=1)
    eventually(lambda: reason in cluster.condition("Pod", "waiter", "PodScheduled")["message"])

    cure(cluster)

    assert eventually(lambda: cluster.node_of("waiter")) == "a"
