"""No nodes are ordered for pods that a ResourceQuota would refuse."""

from berth.kube.api import MERGE_PATCH
from berth.model.requests.order import ORDER, Line, Order
from berth_cli.sandbox.objects import node
from tests.requests.helpers import KIND, answer
from tests.requests.test_quota import quota
from tests.scale_up.helpers import ask, at_rest, order, told
from tests.scale_up.test_providers import placeholders, start
from tests.support.waiting import eventually

FAR_OFF = 2**33


def test_an_order_waits_for_quota_and_is_taken_back_if_that_shrinks(cluster, berth, capi):
    capi.group("pool")
    cluster.create(quota({"cpu": 4}))
    berth.start(provider="cluster-api")
    ask(cluster, "train", 2)
    told(cluster, "train", "exceeded quota")
    at_rest(berth)
    assert capi.resizes("pool") == 0

    for cpu, size in (("8", 2), ("7", 0)):
        cluster.patch("ResourceQuota", "team", {"spec": {"hard": {"cpu": cpu}}})
        eventually(lambda size=size: capi.size("pool") == size)


def test_of_two_orders_that_were_written_at_once_only_one_is_placed(cluster, berth, capi):
    capi.group("pool")
    cluster.create(quota({"cpu": 8}))
    for name in "ab":
        ask(cluster, name, 2)
        line = Line(group="MachineDeployment/default/pool", size=0, target=2)
        written = Order(id=name, created=1, deadline=FAR_OFF, groups=(line,)).model_dump_json()
        status = {"status": {"provisioningClassDetails": {ORDER: written}}}
        cluster.call("PATCH", f"{cluster.path(KIND, name)}/status", status, MERGE_PATCH)
    berth.start(provider="cluster-api")
    eventually(lambda: sorted(order(cluster, name).get("state", "") for name in "ab") == ["", "open"])
    eventually(lambda: capi.size("pool"))
    at_rest(berth)
    assert (capi.size("pool"), capi.resizes("pool")) == (2, 1)


def test_placeholders_do_not_count_on_top_of_the_pods_that_they_stand_for(cluster, berth):
    made = cluster.create(quota({"cpu": 8}))
    status = {"status": quota({"cpu": 8})["status"]}
    cluster.call(
        "PATCH", f"{cluster.path('ResourceQuota', made['metadata']['name'])}/status", status, MERGE_PATCH
    )
    berth.start(provider="placeholders")
    ask(cluster, "train", 2)
    eventually(lambda: len(placeholders(cluster, "pending")) == 2)
    assert cluster.get("ResourceQuota", "team")["status"]["used"]["cpu"] == "8"
    first = order(cluster, "train")["id"]
    cluster.create(node("a"))  # the request is planned again, with the quota used up
    eventually(lambda: "a" in berth.snapshot().nodes.row_of)
    at_rest(berth)
    assert (order(cluster, "train")["id"], order(cluster, "train")["state"]) == (first, "open")
    cluster.create(node("b"))
    assert answer(cluster, "train")["reason"] == "CapacityIsProvisioned"


def test_without_the_right_to_read_quotas_none_is_checked(cluster, berth, tmp_path):
    cluster.create_all([node("a"), quota({"cpu": 1})])
    start(cluster, berth, tmp_path, without="resourcequotas")
    ask(cluster, "train", 1)
    assert answer(cluster, "train")["reason"] == "CapacityIsFound"
