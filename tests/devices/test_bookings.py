"""ProvisioningRequests whose pods have claim templates."""

import pytest

from berth.model.claims import device_takes
from berth.model.requests.record import read_record
from berth_cli.sandbox.objects import node, pod
from tests.devices.objects import claim, claim_template, device_class, from_template, resource_slice, user
from tests.devices.reading import NO_DEVICES, allocations, refusal
from tests.requests.helpers import QUICK_REBUILD, answer, ask, status
from tests.support.waiting import eventually

GPU = from_template("one")


@pytest.fixture(autouse=True)
def _template(cluster):
    cluster.create_all([node("a"), node("b"), device_class(), claim_template("one")])


def booked(cluster, name):
    slots = read_record(status(cluster, name)["provisioningClassDetails"]).slots
    grants = (grant for slot in slots for take in device_takes(slot.takes) for grant in take.grants)
    return sorted(f"{grant.pool}/{grant.device}" for grant in grants)


def consume(cluster, name, request, owners=(), wanted=()):
    """Creates a consumer, and then its claim as kube-controller-manager would."""
    made = pod(name, 1, consumes=request, **GPU)
    made["metadata"]["ownerReferences"] = list(owners)
    created = cluster.create(made)
    cluster.create(claim(name, *wanted, owner=created))
    cluster.patch_status("Pod", name, {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": name}]})


def test_booked_devices_go_to_the_consumers_and_to_nobody_else_even_after_a_rebuild(cluster, berth):
    cluster.create(resource_slice("a", 2))
    berth.start(**QUICK_REBUILD)
    ask(cluster, "first", 2, template=GPU)
    answer(cluster, "first")
    ask(cluster, "second", 1, template=GPU)

    assert NO_DEVICES in answer(cluster, "second", status="False")["message"]
    assert booked(cluster, "first") == ["a/gpu-0", "a/gpu-1"]
    assert cluster.list("ResourceClaim") == []

    berth.lose_redis()
    cluster.create_all([claim("stranger"), user("stranger")])
    eventually(lambda: NO_DEVICES in refusal(cluster, "stranger"))
    consume(cluster, "c1", "first")
    consume(cluster, "c2", "first")

    eventually(lambda: cluster.placements() == {"c1": "a", "c2": "a"})
    assert sorted(allocations(cluster).values()) == [["a/gpu-0"], ["a/gpu-1"]]


def test_a_lost_consumers_device_is_kept_for_its_replacement(cluster, berth):
    owners = [{"apiVersion": "example.com/v1", "kind": "Run", "name": "run", "uid": "u", "controller": True}]
    cluster.create(resource_slice("a", 1))
    berth.start()
    ask(cluster, "job", 1, template=GPU)
    consume(cluster, "lost", "job", owners)
    answer(cluster, "job", "BookingExpired")
    cluster.delete("Pod", "lost")
    cluster.patch_status("ResourceClaim", "lost", {"allocation": None, "reservedFor": None})
    eventually(lambda: [hold.kept for hold in berth.snapshot().holds.values()] == [True])

    cluster.create_all([claim("stranger"), user("stranger")])
    eventually(lambda: NO_DEVICES in refusal(cluster, "stranger"))
    consume(cluster, "new", "job", owners)
    eventually(lambda: cluster.placements() == {"new": "a"})


def test_a_consumer_gets_its_slots_device_though_an_earlier_one_has_come_free(cluster, berth):
    cluster.create_all([resource_slice("a", 2), claim("early"), user("early")])
    berth.start()
    eventually(lambda: cluster.node_of("early"))
    ask(cluster, "job", 1, template=GPU)
    answer(cluster, "job")
    cluster.delete("Pod", "early")
    cluster.patch_status("ResourceClaim", "early", {"allocation": None, "reservedFor": None})
    eventually(lambda: len(berth.snapshot().holds) == 1)
    consume(cluster, "late", "job")

    eventually(lambda: cluster.node_of("late"))
    assert allocations(cluster) == {"late": ["a/gpu-1"]}


def test_a_request_waits_for_devices_and_its_slot_moves_when_they_are_withdrawn(cluster, berth):
    berth.start()
    ask(cluster, "job", 1, template=GPU)
    answer(cluster, "job", status="False")
    cluster.create(resource_slice("a", 1))
    answer(cluster, "job")
    assert booked(cluster, "job") == ["a/gpu-0"]

    cluster.create(resource_slice("b", 1))
    cluster.delete("ResourceSlice", "a")

    eventually(lambda: booked(cluster, "job") == ["b/gpu-0"])
