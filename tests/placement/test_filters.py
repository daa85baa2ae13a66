"""Each case is the placed pods and other objects, the pod that asks, and its nodes or its reasons."""

import pytest

from berth_cli.sandbox.objects import HOST, ZONE, namespace, node, pod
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
from tests.support.world import World

NODES = (node("a", zone="east"), node("b", zone="east"), node("c", zone="west"), node("bare"))
ALL, ZONED = {"a", "b", "c", "bare"}, {"a", "b", "c"}
NAME = "metadata.name"
WEB = {"labels": {"app": "web"}}
TEAM = {"matchLabels": {"team": "red"}}
GPU_TAINT = [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]


def placed(app, on, name=None, *, terminating=False, labels=None, **options):
    made = pod(name or f"{app}-on-{on}", node=on, labels={"app": app, **(labels or {})}, **options)
    if terminating:
        made["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    return made


def tolerating(**toleration):
    return {"tolerations": [toleration]}


NODE_RULES = {
    "a cordon keeps pods off": ([node("a", unschedulable=True)], {}, ALL - {"a"}),
    "a cordon can be tolerated": (
        [node("a", unschedulable=True)],
        tolerating(key="node.kubernetes.io/unschedulable", operator="Exists"),
        ALL,
    ),
    "a taint keeps pods off": ([node("a", taints=GPU_TAINT)], {}, ALL - {"a"}),
    "a toleration needs the taint's value": (
        [node("a", taints=GPU_TAINT)],
        tolerating(key="gpu"),
        ALL - {"a"},
    ),
    "an empty key tolerates all": ([node("a", taints=GPU_TAINT)], tolerating(operator="Exists"), ALL),
    "PreferNoSchedule does not filter": (
        [node("a", taints=[{"key": "x", "effect": "PreferNoSchedule"}])],
        {},
        ALL,
    ),
    "a node selector": ([], {"nodeSelector": {ZONE: "east"}}, {"a", "b"}),
    "NotIn passes an absent label": ([], on_nodes([expression(ZONE, "NotIn", "east")]), {"c", "bare"}),
    "any one term will do": (
        [],
        on_nodes([expression(ZONE, "In", "west")], [expression(HOST, "In", "a")]),
        {"a", "c"},
    ),
    "Gt needs an integer": (
        [node("a", labels={"n": "10"}), node("b", labels={"n": "x"}), node("c", labels={"n": "9"})],
        on_nodes([expression("n", "Gt", "9")]),
        {"a"},
    ),
    "an empty term matches nothing": (
        [],
        on_nodes([]),
        "4 node(s) didn't match Pod's node affinity/selector",
    ),
    "pinned by name": ([], on_nodes([expression(NAME, "In", "b")]), {"b"}),
    "pinned to a full node": (
        [placed("big", "b", cpu=4), node("a", unschedulable=True)],
        on_nodes([expression(NAME, "In", "b")]),
        "1 Insufficient cpu, 3 node(s) didn't satisfy plugin(s) [NodeAffinity]",
    ),
    "pinned to two nodes at once": (
        [],
        on_nodes([expression(NAME, "In", "a"), expression(NAME, "In", "b")]),
        "pod affinity terms conflict",
    ),
    "an exact fit": ([placed("x", "a", cpu=1), placed("x", "b", cpu="1001m")], {"cpu": 3}, ALL - {"b"}),
    "every shortage is named": ([], {"cpu": 5, "memory": "1Ti"}, "4 Insufficient cpu, 4 Insufficient memory"),
    "an overfull resource that is not asked for": ([placed("x", "a", cpu=9)], {"cpu": None}, ALL),
    "the pod limit": ([node("a", pods=1), placed("x", "a")], {}, ALL - {"a"}),
    "an unknown field of a rule": (
        [],
        spread(skew("web", fallbackCriteria=["x"])),
        "Berth does not support spec.topologySpreadConstraints[0].fallbackCriteria",
    ),
    "an unknown choice in a rule": (
        [],
        spread(skew("web", whenUnsatisfiable="Evict")),
        "Berth does not support spec.topologySpreadConstraints[0].whenUnsatisfiable",
    ),
    "an unknown field": ([], {"workloadRef": {"name": "w"}}, "Berth does not support spec.workloadRef"),
}

PORTS = {
    "the same port": ([placed("x", "a", **listening(80))], listening(80), ALL - {"a"}),
    "another port": ([placed("x", "a", **listening(80))], listening(81), ALL),
    "another protocol": ([placed("x", "a", **listening(80))], listening(80, protocol="UDP"), ALL),
    "one address against others, itself and all": (
        [
            placed("x", "a", **listening(80, address="10.0.0.2")),
            placed("x", "b", **listening(80, address="10.0.0.1")),
            placed("x", "c", **listening(80)),
        ],
        listening(80, address="10.0.0.1"),
        {"a", "bare"},
    ),
    "all addresses against one": (
        [placed("x", "a", **listening(80, address="::"))],
        listening(80),
        ALL - {"a"},
    ),
    "a sidecar keeps its port and an init container does not": (
        [
            placed("x", "a", initContainers=[container("side", 80, sidecar=True)]),
            placed("x", "b", initContainers=[container("init", 80)]),
        ],
        listening(80),
        ALL - {"a"},
    ),
    "a terminating pod keeps its port": (
        [placed("x", name, terminating=True, **listening(80)) for name in sorted(ALL)],
        listening(80),
        "4 node(s) didn't have free ports for the requested pod ports",
    ),
}

BY_ZONE = WEB | spread(skew("web"))
CORDONED_WEST = node("c", zone="west", unschedulable=True)
TAINTED_WEST = node("c", zone="west", taints=GPU_TAINT)
SKEWED = (
    "1 node(s) didn't match pod topology spread constraints (missing required label), 1 node(s) {}, "
    "2 node(s) didn't match pod topology spread constraints"
)
SPREAD = {
    "a node needs the label": ([], BY_ZONE, ZONED),
    "the emptier zone": ([placed("web", "a")], BY_ZONE, {"c"}),
    "a wider skew": ([placed("web", "a")], WEB | spread(skew("web", maxSkew=2)), ZONED),
    "a pod outside its selector adds nothing": ([placed("web", "a")], spread(skew("web")), ZONED),
    "other namespaces do not count": ([placed("web", "a", namespace="red")], BY_ZONE, ZONED),
    "too few domains": (
        [placed("web", "a"), placed("web", "c"), node("bare", zone="east")],
        WEB | spread(skew("web", minDomains=3)),
        "4 node(s) didn't match pod topology spread constraints",
    ),
    "enough domains": (
        [placed("web", "a"), placed("web", "c")],
        WEB | spread(skew("web", minDomains=2)),
        ZONED,
    ),
    "matchLabelKeys": (
        [placed("web", "a", labels={"hash": "new"}), placed("web", "c", labels={"hash": "old"})],
        {"labels": {"app": "web", "hash": "new"}} | spread(skew("web", matchLabelKeys=["hash", "absent"])),
        {"c"},
    ),
    "zones outside the node selector are left out": (
        [placed("web", "a")],
        BY_ZONE | {"nodeSelector": {ZONE: "east"}},
        {"a", "b"},
    ),
    "unless the policy ignores it": (
        [placed("web", "a"), node("bare", zone="east")],
        WEB | spread(skew("web", nodeAffinityPolicy="Ignore")) | {"nodeSelector": {ZONE: "east"}},
        "1 node(s) didn't match Pod's node affinity/selector, "
        "3 node(s) didn't match pod topology spread constraints",
    ),
    "a tainted zone holds the minimum down": (
        [placed("web", "a"), TAINTED_WEST],
        BY_ZONE,
        SKEWED.format("had untolerated taint(s)"),
    ),
    "unless the policy honours taints": (
        [placed("web", "a"), TAINTED_WEST],
        WEB | spread(skew("web", nodeTaintsPolicy="Honor")),
        {"a", "b"},
    ),
    "every constraint holds": (
        [placed("web", "a"), placed("web", "c")],
        WEB | spread(skew("web"), skew("web", HOST)),
        {"b"},
    ),
    "a soft constraint does not filter": (
        [placed("web", "a")],
        WEB | spread(skew("web", whenUnsatisfiable="ScheduleAnyway")),
        ALL,
    ),
    "kubernetes#86037: a cordoned zone whose pod is terminating counts as empty": (
        [CORDONED_WEST, placed("web", "a"), placed("web", "c", terminating=True)],
        BY_ZONE,
        SKEWED.format("were unschedulable"),
    ),
    "kubernetes#141339: an empty selector counts no pod": (
        [CORDONED_WEST, placed("web", "a"), placed("web", "b")],
        WEB | spread(skew("web", labelSelector={})),
        {"a", "b"},
    ),
}

NO_PEER = "4 node(s) didn't match pod affinity rules"
RED_DB = [namespace("red", {"team": "red"}), placed("db", "c", namespace="red")]
AFFINITY = {
    "the peer's zone": ([placed("db", "a")], near(term("db", ZONE)), {"a", "b"}),
    "a terminating peer": ([placed("db", "a", terminating=True)], near(term("db")), {"a"}),
    "no peer": ([], near(term("db")), NO_PEER),
    "the first of a group still needs the label": ([], WEB | near(term("web", ZONE)), ZONED),
    "the second follows the first": ([placed("web", "c")], WEB | near(term("web", ZONE)), {"c"}),
    "a peer outside the topology is none": ([placed("web", "bare")], WEB | near(term("web", ZONE)), ZONED),
    "one pod must match all terms": (
        [placed("db", "a"), placed("x", "a")],
        near(term("db"), term("x")),
        NO_PEER,
    ),
    "its own namespace by default": (RED_DB, near(term("db")), NO_PEER),
    "a named namespace": (RED_DB, near(term("db", namespaces=["red"])), {"c"}),
    "a selected namespace": (RED_DB, near(term("db", namespaceSelector=TEAM)), {"c"}),
    "every namespace": (RED_DB, near(term("db", namespaceSelector={})), {"c"}),
    "a namespace not yet heard of has its name": (
        RED_DB[1:],
        near(term("db", namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "red"}})),
        {"c"},
    ),
    "a null selector matches no pod": ([placed("db", "a")], near(term("db", labelSelector=None)), NO_PEER),
    "an empty selector matches any": ([placed("db", "a")], near(term("x", labelSelector={})), {"a"}),
    "affinity is not symmetric": ([placed("db", "a", **near(term("web")))], WEB, ALL),
}

ANTI_AFFINITY = {
    "a node without the label passes": ([placed("db", "a")], avoiding(term("db", ZONE)), {"c", "bare"}),
    "any one term excludes": (
        [placed("db", "a"), placed("x", "b")],
        avoiding(term("db"), term("x")),
        {"c", "bare"},
    ),
    "its reason": (
        [placed("db", name) for name in sorted(ALL)],
        avoiding(term("db")),
        "4 node(s) didn't match pod anti-affinity rules",
    ),
    "it binds pods that have no rules": (
        [placed("db", "a", **avoiding(term("web", ZONE)))],
        WEB,
        {"c", "bare"},
    ),
    "their reason": (
        [placed("db", name, **avoiding(term("web"))) for name in sorted(ALL)],
        WEB,
        "4 node(s) didn't satisfy existing pods anti-affinity rules",
    ),
    "a term's namespace is its owner's": (
        [placed("db", "a", namespace="red", **avoiding(term("web")))],
        WEB,
        ALL,
    ),
    "a placed pod's term selects namespaces": (
        [
            namespace("default", {"team": "red"}),
            placed("db", "a", **avoiding(term("web", namespaceSelector=TEAM))),
        ],
        WEB,
        ALL - {"a"},
    ),
    "a selector that only excludes": (
        [placed("db", "a"), placed("web", "b"), pod("unlabelled", node="c")],
        avoiding(term("", labelSelector={"matchExpressions": [expression("app", "NotIn", "web")]})),
        {"b", "bare"},
    ),
}

TABLES = {"node": NODE_RULES, "ports": PORTS, "spread": SPREAD, "affinity": AFFINITY, "anti": ANTI_AFFINITY}
CASES = {f"{rule}: {name}": case for rule, table in TABLES.items() for name, case in table.items()}


@pytest.mark.parametrize(("others", "options", "expected"), CASES.values(), ids=CASES)
def test_where_a_pod_may_go(others, options, expected):
    assert World(*NODES, *others).verdict(pod("asker", **options)) == expected
