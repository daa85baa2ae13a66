import re

from berth_cli.sandbox.objects import node, pod
from tests.requests.helpers import KIND, QUICK_REBUILD, answer, ask, conditions, recorded, refused, slots
from tests.support.waiting import eventually


def test_booked_room_goes_to_its_consumers_and_to_nobody_else(cluster, berth):
    """kubernetes/autoscaler#6904."""
    cluster.create(node("a", cpu=4))
    berth.start()
    ask(cluster, "train", 2, cpu=2)
    assert answer(cluster, "train")["reason"] == "CapacityIsFound"
    assert conditions(cluster, "train") == {"Accepted": "True", "Provisioned": "True"}
    assert recorded(cluster, "train") == slots(berth) == {"a": 2}

    cluster.create(pod("stranger", 1))
    ask(cluster, "rival", 1)
    refused(cluster, "stranger")
    miss = answer(cluster, "rival", status="False")
    assert miss["reason"] == "CapacityIsNotFound"
    assert re.fullmatch(
        r"0 of 1 pods fit; 1 needs cpu; 2 are held by default/train until \d\d:\d\d UTC", miss["message"]
    )

    cluster.create_all([pod(f"worker-{index}", 2, consumes="train") for index in range(2)])
    assert answer(cluster, "train", "BookingExpired")["reason"] == "CapacityBookingConsumed"
    assert cluster.placements() == {"worker-0": "a", "worker-1": "a"}
    eventually(lambda: not slots(berth))
    assert berth.used("a") == 4000


def test_deleting_a_request_frees_its_booking_stops_its_retries_and_wakes_waiters(cluster, berth):
    """kubernetes-sigs/kueue#11677."""
    cluster.create(node("a", cpu=4))
    berth.start()
    ask(cluster, "first", 4)
    answer(cluster, "first")
    for name, count in (("second", 3), ("hopeless", 5)):
        ask(cluster, name, count)
        answer(cluster, name, status="False")
    eventually(lambda: berth.status().queues["requests"].backing_off == 2)

    cluster.delete(KIND, "first")
    cluster.delete(KIND, "hopeless")

    answer(cluster, "second")
    eventually(lambda: berth.status().queues["requests"].backing_off == 0)
    assert slots(berth) == {"a": 3}


def test_a_booking_survives_the_loss_of_redis_and_still_expires(cluster, berth):
    """kubernetes-sigs/kueue#5078."""
    cluster.create(node("a", cpu=4))
    berth.start(**QUICK_REBUILD)
    ask(cluster, "train", 4)
    provisioned = answer(cluster, "train")
    cluster.create_all([pod(name, 1, consumes="train") for name in ("ends", "stays")])
    eventually(lambda: recorded(cluster, "train") == {"a": 2})
    cluster.delete("Pod", "ends")
    cluster.delete("PodTemplate", "train-pods")
    cluster.create(pod("stranger", 2))

    berth.lose_redis()

    assert (slots(berth), berth.used("a")) == ({"a": 2}, 3000)

    long_ago = provisioned | {"lastTransitionTime": "2020-01-01T00:00:00Z"}
    cluster.patch_status(KIND, "train", {"conditions": [long_ago]})
    berth.lose_redis()

    assert answer(cluster, "train", "BookingExpired")["reason"] == "CapacityReservationTimeExpired"
    eventually(lambda: cluster.node_of("stranger"))
    assert not slots(berth)
