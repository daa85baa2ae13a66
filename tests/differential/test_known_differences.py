"""Where Berth follows the API's definition and kube-scheduler 1.34 does not."""

from berth_cli.sandbox.objects import HOST, namespace, node, pod
from tests.differential.clusters import manifest
from tests.differential.upstream import upstream
from tests.support.constraints import avoiding, skew, spread
from tests.support.world import World
from tests.volumes import objects as storage


def test_a_selector_that_only_excludes_namespaces_excludes_them(cluster, tmp_path):
    term = {
        "topologyKey": HOST,
        "labelSelector": {},
        "namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["ours"]}]},
    }
    manifests = [node("a"), namespace("red", {"team": "ours"}), pod("friend", node="a", namespace="red")]
    world = World(*map(cluster.create, manifests))
    wary = pod("wary", scheduler="default-scheduler", **avoiding(term))

    with upstream(cluster, tmp_path) as judge:
        stored, theirs = judge.ask(wary)

    assert "didn't match pod anti-affinity rules" in theirs.message
    assert world.verdict(stored) == {"a"}


def test_the_departure_of_a_terminating_pod_is_no_cure_for_a_skew(cluster, tmp_path):
    web = {"labels": {"app": "web"}}
    cluster.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=10))
    manifests = [
        node("a"),
        node("b", unschedulable=True),
        pod("staying", node="a", priorityClassName="high", **web),
    ]
    world = World(*map(cluster.create, manifests))
    cluster.create(pod("leaving", node="a", **web))
    cluster.delete("Pod", "leaving", grace=600)
    world.put(cluster.get("Pod", "leaving"))
    even = pod(
        "even", scheduler="default-scheduler", priorityClassName="high", **web, **spread(skew("web", HOST))
    )

    with upstream(cluster, tmp_path) as judge:
        stored, theirs = judge.ask(even)

    assert (theirs.node, theirs.victims) == ("a", {"leaving"})
    assert world.preempt(stored)[0][1:] == ("", set())


def test_the_new_volumes_of_a_pod_must_fit_together(cluster, tmp_path):
    """kubernetes/kubernetes#111755"""
    manifests = [
        *(node("small"), node("large"), pod("busy", 2, node="large")),
        *(storage.storage_class("fast", storage.DRIVER), storage.csi_driver(storageCapacity=True)),
        *(storage.capacity("small", "100Gi", on="small"), storage.capacity("large", "500Gi", on="large")),
        *(storage.claim(name, "60Gi", "fast") for name in "xy"),
    ]
    world = World(*map(cluster.create, manifests))

    with upstream(cluster, tmp_path) as judge:
        stored, theirs = judge.ask(pod("p", scheduler="default-scheduler", volumes=storage.mounts("x", "y")))

    assert max(theirs.scores, key=theirs.scores.get) == "small"
    assert world.verdict(stored) == {"large"}
