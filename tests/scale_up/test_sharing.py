"""Several orders are open at once, and each must end up with as many nodes as it ordered."""

from random import Random

import pytest

from berth.model.kinds import NODES, REQUESTS
from berth.model.requests.order import open_order
from berth.placement.bookings.arrivals import arrivals
from berth_cli.sandbox.objects import ZONE, node, pod
from state.queue import ORDER_QUEUE, offer
from tests.requests.helpers import KIND, QUICK_REBUILD, answer, recorded, refused
from tests.scale_up.helpers import ask, at_rest, order
from tests.support.waiting import eventually

CAPI = {"provider": "cluster-api"}
GPU = "nvidia.com/gpu"


def deliver(cluster, berth, *nodes):
    """No request is answered until Berth has seen them all, and released those that it does not keep."""
    with berth.holding("requests"):
        for each in nodes:
            cluster.create(each)
        eventually(lambda: nodes[-1]["metadata"]["name"] in berth.snapshot().nodes.row_of)
        berth.wait_idle("orders")
    at_rest(berth)


def kept(berth):
    return {each.name for each in arrivals(berth.snapshot())}


def requests_in(berth):
    return berth.snapshot().objects(REQUESTS).values()


def place_order(cluster, berth, name, count, cpu=4, **options):
    """Asks, and waits until the ledger knows of the order."""
    ask(cluster, name, count, cpu, **options)
    eventually(lambda: any(each.name == name and open_order(each) for each in requests_in(berth)))
    at_rest(berth)


def test_nodes_that_one_order_has_booked_do_not_count_for_the_next(cluster, berth, capi):
    capi.group("workers")
    berth.start(**CAPI)
    for name in ("first", "second"):
        place_order(cluster, berth, name, 2)
    cluster.create(pod("stranger", 1))
    refused(cluster, "stranger")
    deliver(cluster, berth, node("n0"), node("n1"))
    eventually(lambda: len(capi.journal("workers")["orders"]) == 1)
    deliver(cluster, berth, node("n2"))
    assert kept(berth) == {"n2"}
    deliver(cluster, berth, node("n3"))
    assert [answer(cluster, name)["reason"] for name in ("first", "second")] == ["CapacityIsProvisioned"] * 2
    assert not cluster.placements()


def test_small_pods_do_not_spread_over_the_node_that_a_large_one_ordered(cluster, berth, capi):
    capi.group("workers")
    berth.start(**CAPI)
    for name, count, cpu in (("a-small", 4, 1), ("b-large", 1, 4), ("c-small", 4, 1)):
        place_order(cluster, berth, name, count, cpu)
    deliver(cluster, berth, node("n0"), node("n1"), node("n2"))
    for name in ("a-small", "b-large", "c-small"):
        answer(cluster, name)
        assert len(recorded(cluster, name)) == 1


def test_an_order_of_two_groups_keeps_from_each_only_what_it_ordered(cluster, berth, capi):
    capi.group("narrow", largest=1)
    capi.group("wide", cpu="8", largest=1)
    berth.start(**CAPI)
    place_order(cluster, berth, "both", 3)
    starting = node("wide", 8)
    starting["status"]["conditions"] = []
    deliver(cluster, berth, node("n0"), node("n1"), starting)
    assert kept(berth) == {"n0", "wide"}


@pytest.mark.parametrize(
    ("broad", "narrow", "nodes"),
    [
        ({"cpu": "6"}, {}, [node("n0", 4), node("n1", 6)]),
        ({}, {"labels": "pool=spot"}, [node("n0", labels={"pool": "spot"}), node("n1")]),
    ],
)
def test_a_node_that_resembles_two_groups_counts_for_the_closer(cluster, berth, capi, broad, narrow, nodes):
    capi.group("broad", largest=1, **broad)
    capi.group("narrow", largest=1, **narrow)
    berth.start(**CAPI)
    place_order(cluster, berth, "both", 4, 2)
    with berth.holding("requests"):
        cluster.create_all(nodes)
        eventually(lambda: len(berth.snapshot().objects(NODES)) == 2)
        berth.wait_idle("orders")
        assert kept(berth) == {"n0", "n1"}
    answer(cluster, "both")


def test_a_share_is_of_the_nodes_whose_devices_have_reported(cluster, berth, capi):
    capi.group("gpus", **{"gpu-count": "4"})
    berth.start(**CAPI)
    for name, count, size in (("small", 4, 1), ("large", 2, 4)):
        place_order(cluster, berth, name, count, size, template={"resources": {GPU: size}})
    deliver(cluster, berth, node("n0"), *(node(name, resources={GPU: 4}) for name in ("n1", "n2")))
    cluster.patch_status("Node", "n0", {"allocatable": {GPU: "4"}})
    answer(cluster, "small")
    assert len(recorded(cluster, "small")) == 1
    answer(cluster, "large")


def test_an_order_whose_share_spans_two_zones_takes_another_arrival(cluster, berth, capi):
    capi.group("workers", labels=f"{ZONE}=a")
    berth.start(**CAPI)
    place_order(
        cluster,
        berth,
        "close",
        2,
        template={"annotations": {"kueue.x-k8s.io/podset-required-topology": ZONE}},
    )
    place_order(cluster, berth, "slow", 4)
    deliver(cluster, berth, node("n0", zone="b"), node("n1", zone="a"), node("n2", zone="a"))
    answer(cluster, "close")
    assert recorded(cluster, "close") == {"n1": 1, "n2": 1}


def overtake(cluster, berth, capi, cpu=4):
    """An order that is stated and never placed gets the node that came for another."""
    with berth.holding("orders"):
        ask(cluster, "urgent", 1, cpu, template={"priorityClassName": "system-cluster-critical"})
        eventually(lambda: any(each.name == "urgent" and open_order(each) for each in requests_in(berth)))
        capi.machine("workers", "n0")
        answer(cluster, "urgent")


def test_an_order_whose_node_went_to_one_that_was_never_placed_orders_again(cluster, berth, capi):
    capi.group("workers")
    berth.start(**CAPI)
    place_order(cluster, berth, "placed", 1)
    first = order(cluster, "placed")["id"]
    overtake(cluster, berth, capi)
    eventually(lambda: order(cluster, "placed").get("id", first) != first and capi.size("workers") == 2)
    capi.machine("workers", "n1")
    answer(cluster, "placed")
    assert (recorded(cluster, "urgent"), recorded(cluster, "placed")) == ({"n0": 1}, {"n1": 1})
    assert not capi.doomed()


@pytest.mark.parametrize("own", ["absent", "unregistered", "starting", "odd"])
def test_an_order_stays_while_its_own_node_may_still_serve(cluster, berth, capi, own):
    capi.group("workers", **{"gpu-count": "4"})
    berth.start(**CAPI)
    for name in ("first", "second"):
        place_order(cluster, berth, name, 1, template={"resources": {GPU: 4}})
    before = order(cluster, "second")
    if own != "absent":
        shape = {"cpu": 1} if own == "odd" else {}
        capi.machine("workers", "n1", registered=own != "unregistered", **shape)
    capi.machine("workers", "n0", resources={GPU: 4})
    answer(cluster, "first")
    eventually(lambda: len(capi.journal("workers")["orders"]) == 1 and "n0" not in kept(berth))
    at_rest(berth)
    assert (order(cluster, "second"), capi.size("workers")) == (before, 2)


def look_again(berth):
    offer(berth.host.store(), ORDER_QUEUE, woken=["all"])
    berth.wait_idle("orders")


@pytest.mark.parametrize("hope", ["the rest suffice", "another group grows"])
def test_an_order_that_lost_a_node_stays_while_others_may_do(cluster, berth, capi, hope):
    capi.group("workers")
    if hope == "another group grows":
        capi.group("twins", size=1, largest=1)
    berth.start(**CAPI)
    place_order(cluster, berth, "placed", 5, 1)
    before = order(cluster, "placed")
    overtake(cluster, berth, capi, 1 if hope == "the rest suffice" else 4)
    with berth.holding("requests"):
        capi.machine("workers", "n1")
        eventually(lambda: kept(berth) == {"n1"})
        look_again(berth)
        assert order(cluster, "placed") == before


def test_a_node_that_was_opened_to_all_and_that_nobody_took_is_not_lost(cluster, berth, capi):
    capi.group("workers", labels="pool=train")
    berth.start(**CAPI)
    place_order(cluster, berth, "train", 1, template={"nodeSelector": {"pool": "train"}})
    before = order(cluster, "train")
    with berth.holding("requests"):
        capi.machine("workers", "n0")
        eventually(lambda: "n0" in berth.snapshot().nodes.row_of and not kept(berth))
        cluster.patch("Node", "n0", {"metadata": {"labels": {"pool": "train"}}})
        eventually(lambda: "pool" in berth.snapshot().objects(NODES)["n0"].labels)
        look_again(berth)
        assert order(cluster, "train") == before
    answer(cluster, "train")


def test_what_is_taken_back_for_one_order_is_not_what_another_keeps(cluster, berth, capi):
    capi.group("workers")
    berth.start(**CAPI)
    for name in ("stays", "goes"):
        place_order(cluster, berth, name, 2)
    with berth.holding("requests"):
        for number in range(4):
            capi.machine("workers", f"n{number}", unschedulable=number < 3)
        eventually(lambda: len(kept(berth)) == 4)
        cluster.delete(KIND, "goes")
        eventually(lambda: capi.size("workers") == 2)
        berth.wait_idle("orders")
    assert (capi.doomed(), kept(berth)) == ({"n1", "n2"}, {"n0", "n3"})


def test_after_the_loss_of_redis_a_full_node_is_not_taken_for_the_ordered_one(cluster, berth, capi):
    capi.group("workers")
    berth.start(**CAPI, **QUICK_REBUILD)
    place_order(cluster, berth, "train", 1)
    berth.stop()
    cluster.create_all([node("full"), pod("filler", 4, node="full")])
    cluster.create(node("ordered", unschedulable=True))
    berth.start(**CAPI, **QUICK_REBUILD, key_prefix="empty")
    eventually(lambda: kept(berth) == {"ordered"})


@pytest.mark.parametrize("seed", range(3))
def test_exactly_the_ordered_nodes_serve_every_request_in_whatever_order_they_come(
    cluster, berth, capi, seed
):
    dice, cpus = Random(seed), {"small": 4, "medium": 8, "large": 16}
    for group, cpu in cpus.items():
        capi.group(group, largest=60 if group == "large" else 3, cpu=str(cpu), labels=f"pool={group}")
    berth.start(**CAPI)
    names = [f"r{number}" for number in range(6)]
    for name in names:
        place_order(cluster, berth, name, dice.randint(1, 7), dice.choice([1, 2, 3, 4, 8]))
    cluster.create_all(pod(f"stranger-{number}", 1) for number in range(20))
    machines = [(group, number) for group in cpus for number in range(capi.size(group))]
    dice.shuffle(machines)
    for group, number in machines:
        capi.machine(group, f"{group}-{number}", cpu=cpus[group], labels={"pool": group})
    assert {answer(cluster, name)["status"] for name in names} == {"True"}
