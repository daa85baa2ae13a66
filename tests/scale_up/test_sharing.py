"""Several orders are open at once, and each must end up with as many nodes as it ordered."""

from random import Random

import pytest

from berth.model.kinds import REQUESTS
from berth.model.requests.order import open_order
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, node, pod, pod_template, request
from tests.requests.helpers import answer, recorded, refused
from tests.scale_up.helpers import ask, at_rest
from tests.support.waiting import eventually

CAPI = {"provider": "cluster-api"}


def deliver(cluster, berth, *nodes):
    """No request is answered until Berth has seen them all, and released those that it does not keep."""
    with berth.holding("requests"):
        for each in nodes:
            cluster.create(each)
        eventually(lambda: nodes[-1]["metadata"]["name"] in berth.snapshot().nodes.row_of)
        berth.wait_idle("orders")
    at_rest(berth)


def requests_in(berth):
    return berth.snapshot().objects(REQUESTS).values()


def ordered(berth, name):
    eventually(lambda: any(each.name == name and open_order(each) for each in requests_in(berth)))
    at_rest(berth)


def test_nodes_that_one_order_has_booked_do_not_count_for_the_next(cluster, berth, capi):
    capi.group("workers")
    berth.start(**CAPI)
    for name in ("first", "second"):
        ask(cluster, name, 2)
        ordered(berth, name)
    cluster.create(pod("stranger", 1))
    refused(cluster, "stranger")
    deliver(cluster, berth, node("n0"), node("n1"))
    eventually(lambda: len(capi.journal("workers")["orders"]) == 1)
    deliver(cluster, berth, node("n2"))
    assert {hold.node for hold in berth.snapshot().nominations.values()} == {"n2"}
    deliver(cluster, berth, node("n3"))
    assert [answer(cluster, name)["reason"] for name in ("first", "second")] == ["CapacityIsProvisioned"] * 2
    assert not cluster.placements()


def test_small_pods_do_not_spread_over_the_node_that_a_large_one_ordered(cluster, berth, capi):
    capi.group("workers")
    berth.start(**CAPI)
    for name, count, cpu in (("a-small", 4, 1), ("b-large", 1, 4), ("c-small", 4, 1)):
        ask(cluster, name, count, cpu)
        ordered(berth, name)
    deliver(cluster, berth, node("n0"), node("n1"), node("n2"))
    for name in ("a-small", "b-large", "c-small"):
        answer(cluster, name)
        assert len(recorded(cluster, name)) == 1


def test_an_order_of_two_groups_keeps_from_each_only_what_it_ordered(cluster, berth, capi):
    capi.group("narrow", largest=1)
    capi.group("wide", cpu="8", largest=1)
    berth.start(**CAPI)
    ask(cluster, "both", 3)
    ordered(berth, "both")
    starting = node("wide", 8)
    starting["status"]["conditions"] = []
    deliver(cluster, berth, node("n0"), node("n1"), starting)
    assert {hold.node for hold in berth.snapshot().nominations.values()} == {"n0", "wide"}


def test_an_order_whose_share_does_not_suit_it_takes_another_arrival(cluster, berth, capi):
    capi.group("workers", labels="disk=fast")
    berth.start(**CAPI)
    shunning = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["n0", "n1"]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [shunning]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    cluster.create(pod_template("picky", 4, affinity=affinity))
    cluster.create(request("picky", {"picky": 1}, request_class=ATOMIC_SCALE_UP))
    ordered(berth, "picky")
    ask(cluster, "slow", 4)
    ordered(berth, "slow")
    deliver(cluster, berth, *(node(f"n{number}", labels={"disk": "fast"}) for number in range(3)))
    answer(cluster, "picky")
    assert recorded(cluster, "picky") == {"n2": 1}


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
        ask(cluster, name, dice.randint(1, 7), dice.choice([1, 2, 3, 4, 8]))
        ordered(berth, name)
    cluster.create_all(pod(f"stranger-{number}", 1) for number in range(20))
    machines = [(group, number) for group in cpus for number in range(capi.size(group))]
    dice.shuffle(machines)
    for group, number in machines:
        capi.machine(group, f"{group}-{number}", cpu=cpus[group], labels={"pool": group})
    assert {answer(cluster, name)["status"] for name in names} == {"True"}
