"""What `berth plan` answers, offline."""

import json
import random

import pytest

from berth_cli.sandbox.objects import ZONE, node, pod, pod_template, request, runner_pod, vm
from tests.ask.objects import affinity, daemon, deployment, workload
from tests.support.processes import ROOT

GPU = {"nvidia.com/gpu": 1}
TWO = [node("a", 4, zone="x"), node("b", 4, zone="y")]
SPREAD = [{"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "w"}}}]
ONE_ZONE = {"kueue.x-k8s.io/podset-required-topology": ZONE}
LIMIT_RANGE = {
    "apiVersion": "v1",
    "kind": "LimitRange",
    "metadata": {"name": "usual"},
    "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": 3}}]},
}
BUFFERED = vm("db", 1, max_cpu=4, autoscaling=True)


def limited(cpu):
    return pod("p", containers=[{"name": "main", "resources": {"limits": {"cpu": cpu}}}])


# The cluster, the workloads; the pods that get room, the nodes to add, and the pods that none would help.
CASES = {
    "exactly full": (TWO, [deployment("w", 8, 1)], 8, {}, 0),
    "one too many": (TWO, [deployment("w", 9, 1)], 8, {"a": 1}, 0),
    "many too many": (TWO, [deployment("w", 1008, 1)], 8, {"a": 250}, 0),
    "no replicas": (TWO, [deployment("w", 0, 99)], 0, {}, 0),
    "a limit is the request": (TWO, [limited(5)], 0, {}, 1),
    "a LimitRange in the files": (TWO, [LIMIT_RANGE, deployment("w", 3, None)], 2, {"a": 1}, 0),
    "a Job runs no more than its completions": (
        TWO,
        [workload("Job", "j", 9, 4, own={"completions": 2})],
        2,
        {},
        0,
    ),
    "the large go first": (TWO, [deployment("small", 2, 1), deployment("wide", 2, 3)], 4, {}, 0),
    "those that keep apart go first": (
        TWO,
        [deployment("v", 2, 4), deployment("w", 2, 1, affinity=affinity("podAntiAffinity", "w"))],
        2,
        {"a": 2},
        0,
    ),
    "the choosy go first": (TWO, [pod("any", 4), pod("choosy", 4, nodeSelector={ZONE: "x"})], 2, {}, 0),
    "affinity to a later one": (
        TWO,
        [pod("p", 3, affinity=affinity("podAffinity", "w")), deployment("w", 1, 1)],
        2,
        {},
        0,
    ),
    "workloads share new nodes": (TWO, [deployment("v", 3, 3), deployment("w", 3, 1)], 4, {"a": 1}, 0),
    "one to a node": (
        TWO,
        [deployment("w", 5, 1, affinity=affinity("podAntiAffinity", "w"))],
        2,
        {"a": 3},
        0,
    ),
    "one to a zone": (
        TWO,
        [deployment("w", 3, 1, affinity=affinity("podAntiAffinity", "w", ZONE))],
        2,
        {},
        1,
    ),
    "a spread grows each zone": (
        TWO,
        [deployment("w", 16, 1, topologySpreadConstraints=SPREAD)],
        8,
        {"a": 1, "b": 1},
        0,
    ),
    "new nodes get the daemons": (
        [node("a", 4), daemon("d", 2, "a")],
        [deployment("w", 6, 1)],
        2,
        {"a": 2},
        0,
    ),
    "new nodes are not cordoned": ([node("a", 4, unschedulable=True)], [pod("p")], 0, {"a": 1}, 0),
    "only a GPU node helps": (
        [*TWO, node("g", resources=GPU)],
        [deployment("w", 3, resources=GPU)],
        1,
        {"g": 2},
        0,
    ),
    "a request is all or none": (TWO, [pod_template("t", 3), request("r", {"t": 3})], 0, {"a": 1}, 0),
    "a request in one zone": (
        TWO,
        [pod_template("t", 3, annotations=ONE_ZONE), request("r", {"t": 2})],
        0,
        {"b": 1},
        0,
    ),
    "a template in the cluster": ([*TWO, pod_template("t", 3)], [request("r", {"t": 2})], 2, {}, 0),
    "consumers use their request's room": (
        TWO,
        [workload("Job", "j", 2, 4, consumes="r"), pod_template("t", 4), request("r", {"t": 2})],
        2,
        {},
        0,
    ),
    "a VM is its guest": (TWO, [vm("v", 5)], 0, {}, 1),
    "an overcommitted VM": (TWO, [vm("v", 8, overcommit={"cpu": 2})], 1, {}, 0),
    "a buffer is not free": (
        [
            node("a", 4),
            BUFFERED | {"metadata": BUFFERED["metadata"] | {"uid": "uid-db"}},
            runner_pod(BUFFERED, node="a"),
        ],
        [pod("p", 1)],
        0,
        {"a": 1},
        0,
    ),
    "an ended pod holds nothing": (
        [node("a", 4), pod("old", 4, node="a") | {"status": {"phase": "Failed"}}],
        [pod("p", 4)],
        1,
        {},
        0,
    ),
    "nodeName is kept to": ([*TWO, pod("old", 4, node="b")], [pod("p", 1, node="b")], 0, {}, 1),
}


@pytest.mark.parametrize("case", CASES)
def test_it_counts_what_fits_and_the_nodes_that_are_missing(plan, case):
    cluster, workloads, fitting, missing, unplaceable = CASES[case]
    answer = plan(cluster, workloads, "-o", "json")
    data = answer.data
    assert (data["fitting"], data["unplaceable"]) == (fitting, unplaceable)
    assert {each["like"]: each["count"] for each in data["missingNodes"]} == missing
    assert answer.code == (1 if missing or unplaceable else 0)


def test_the_output_does_not_depend_on_any_order_or_the_window(plan, monkeypatch):
    cluster = [node(f"n{n}", 4, zone="xy"[n % 2]) for n in range(6)] + [pod("old", 1, node="n3")]
    workloads = [deployment(f"w{n}", 3, 1 + n % 3) for n in range(5)] + [vm("v"), pod("p", 2)]
    first, dice = plan(cluster, workloads, "-o", "wide"), random.Random(1)
    monkeypatch.setenv("COLUMNS", "30")
    for _ in range(3):
        shuffled = (dice.sample(each, len(each)) for each in (cluster, workloads))
        assert plan(*shuffled, "-o", "wide") == first
    assert first.code == 1


def test_ties_break_by_name(plan):
    assert plan([node("b"), node("a")], [pod("p")], "-o", "json").data["workloads"][0]["nodes"] == {"a": 1}


def test_what_a_saved_cluster_cannot_tell_is_noted(plan):
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}]}
    answer = plan(
        [*TWO, pod("waits", 4), pod("lost", node="z")],
        [workload("StatefulSet", "s", 2, own=claims, priorityClassName="high")],
    )
    assert answer.code == 0
    for noted in (
        "left out 1 pod",
        "lacks, such as z",
        'PriorityClass "high" was not seen',
        "volume claims are left out",
    ):
        assert noted in answer.err


def test_a_request_without_its_template_is_a_mistake(plan):
    answer = plan(TWO, [request("r", {"t": 1})])
    assert answer.code == 2
    assert 'podTemplateRef: PodTemplate "t" is in neither the files nor namespace default' in answer.err


def test_half_a_character_in_a_name_is_replaced(ask):
    manifest = json.dumps(deployment("w\ud83d", 1)).encode()
    answer = ask("plan", "-f", "-", "--cluster", ROOT / "examples/plan/cluster.yaml", stdin=manifest)
    assert "deployment/w?" in answer.out
    assert "the API server takes only names" in answer.err


def test_names_stay_plain_text(plan, monkeypatch):
    assert "pod/[red]p\\x1b[2J" in plan(TWO, [pod("[red]p\x1b[2J")]).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    coloured = plan(TWO, [pod("[red]p")]).out
    assert "pod/[red]p" in coloured
    assert "\x1b[32myes" in coloured
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in plan(TWO, [pod("p")]).out
