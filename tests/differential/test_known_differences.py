"""Where Berth follows the API's definition and kube-scheduler 1.34 does not. The random pods avoid these."""

from berth_cli.sandbox.objects import HOST, namespace, node, pod
from tests.differential.upstream import upstream
from tests.support.constraints import avoiding
from tests.support.world import World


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
