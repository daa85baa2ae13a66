"""Berth resizes only the groups of its own Cluster API cluster, and orders past odd and starting nodes."""

import time

import orjson

from berth.kube.api import MERGE_PATCH, Api
from berth.kube.providers import provider_for
from berth.kube.providers.resizing import JOURNAL
from berth.settings import Settings
from berth_cli.ask.node_groups import check_node_groups
from berth_cli.sandbox.objects import node
from tests.requests.helpers import answer
from tests.scale_up.helpers import ask, at_rest, told
from tests.scale_up.test_templates import CILIUM, tainted
from tests.support.waiting import eventually

OURS, THEIRS = {"clusterName": "ours"}, {"clusterName": "theirs"}


def test_which_groups_are_berths_own(cluster, capi):
    def seen(name=""):
        settings = Settings(provider="cluster-api", cluster_name=name)
        groups = provider_for(settings, api, time.time()).groups()
        finding = check_node_groups(api, settings)
        return [each.name.rpartition("/")[2] for each in groups], finding.level, finding.seen

    with Api(str(cluster.kubeconfig)) as api:
        capi.group("far", spec=THEIRS)
        assert seen()[:2] == (["far"], "ok")

        capi.create("Machine", {"name": "control-plane"}, spec=OURS)
        groups, level, why = seen()
        assert (groups, level) == ([], "fail")
        assert "default/ours, default/theirs" in why
        assert seen("ours")[:2] == ([], "warn")

        capi.group("near", spec=OURS)
        assert seen("ours")[:2] == (["near"], "ok")
        assert seen("oops")[:2] == ([], "fail")

        capi.create("Machine", {"name": "namesake", "namespace": "kube-system"}, spec=OURS)
        assert seen("ours")[:2] == ([], "fail")
        assert seen("default/ours")[:2] == (["near"], "ok")


def test_with_none_named_nothing_is_ordered_and_the_last_releases_orders_are_taken_back(cluster, berth, capi):
    placed = {"version": 1, "orders": {"default/gone/uid/7": {"nodes": 2, "created": 1}}, "floor": 1}
    half_done = placed | {"floor": 0, "move": {"size": 0, "target": 2, "order": "default/gone/uid/7"}}
    capi.group("near", spec=OURS)
    for name, size, journal in (("raised", 3, placed), ("rising", 0, half_done)):
        capi.group(name, size, spec=THEIRS)
        patch = {"metadata": {"annotations": {JOURNAL: orjson.dumps(journal).decode()}}}
        path = cluster.path("MachineDeployment", name, api_version=capi.version)
        cluster.call("PATCH", path, patch, MERGE_PATCH)
    berth.start(provider="cluster-api")
    ask(cluster, "train", 1)
    told(cluster, "train", "BERTH_CLUSTER_NAME does not say which")
    eventually(lambda: not (capi.journal("raised") or capi.journal("rising")))
    at_rest(berth)
    assert (capi.size("raised"), capi.resizes("rising"), capi.resizes("near")) == (1, 0, 0)


def test_its_own_groups_grow_despite_a_node_tainted_by_hand_and_a_startup_taint(cluster, berth, capi):
    capi.group("a-better-fit", spec=THEIRS, labels="pool=odd")
    capi.group("odd", 2, spec=OURS, cpu="5")
    capi.machine("odd", "older", cpu=5, labels={"pool": "odd"})
    capi.machine("odd", "newer", cpu=5, labels={"pool": "odd"}, **tainted("by-hand"))
    capi.group("empty", spec=OURS, labels="pool=empty", taints=f"{CILIUM}=true:NoSchedule")
    berth.start(provider="cluster-api", cluster_name="ours")
    ask(cluster, "first", 2, template={"nodeSelector": {"pool": "odd"}})
    ask(cluster, "second", 1, template={"nodeSelector": {"pool": "empty"}})
    eventually(lambda: (capi.size("odd"), capi.size("empty")) == (3, 1))

    cluster.create(node("new", labels={"pool": "empty"}, **tainted(CILIUM)))
    eventually(lambda: "new" in berth.snapshot().nodes.row_of)
    at_rest(berth)
    cluster.patch("Node", "new", {"spec": {"taints": None}})
    assert answer(cluster, "second")["reason"] == "CapacityIsProvisioned"
    assert (capi.size("a-better-fit"), capi.size("odd"), capi.size("empty")) == (0, 3, 1)
