"""The pods of an earlier request of the same name are not a waiting request's own."""

import time

import pytest

from berth.model.base import timestamp
from berth_cli.sandbox.objects import node, pod

CONSUMER = {"autoscaling.x-k8s.io/consume-provisioning-request": "train"}


def running(age):
    made = pod("running", 4, node="a", annotations=CONSUMER)
    made["metadata"]["creationTimestamp"] = timestamp(time.time() - age)
    return made


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [({"noRetry": "true"}, "CapacityIsNotFound"), ({"ValidUntilSeconds": "5"}, "Expired")],
    ids=["noRetry", "deadline"],
)
@pytest.mark.parametrize(("age", "fails"), [(100, True), (0, False)], ids=["earlier", "its own"])
def test_only_its_own_pods_keep_a_request_from_failing(office, parameters, reason, age, fails):
    made = office(node("a"), running(age))
    made.ask("train", 2, cpu=4, age=10, parameters=parameters)
    assert made.run().state("train") == ([reason] if fails else [])


def test_room_is_kept_for_it_beside_earlier_pods(office):
    made = office(node("a"), running(500), keep_room_after=100, keep_room_for=100)
    made.ask("train", 1, cpu=4, age=150)
    assert [hold.node for hold in made.run().desk.snapshot().nominations.values()] == ["a"]
