"""Slots that a node can no longer honour are placed again, or the request says that they cannot be."""

import pytest

from berth.model.kinds import NODES, PODS, REQUESTS
from berth_cli.sandbox.objects import node, pod
from tests.devices.objects import claim_template, device, device_class, from_template, resource_slice
from tests.support.constraints import avoiding, listening, term

HARMS = {
    "gone": lambda api: api.delete(NODES, "a"),
    "cordoned": lambda api: api.put(node("a", cpu=2, unschedulable=True)),
    "tainted": lambda api: api.put(node("a", cpu=2, taints=[{"key": "k", "effect": "NoSchedule"}])),
    "shrunk": lambda api: api.put(node("a", cpu=1)),
    "overfilled": lambda api: api.put(pod("theirs", 1, node="a", scheduler="default-scheduler")),
}


@pytest.fixture
def booked(office):
    made = office(node("a", cpu=2), node("b", cpu=2), booking_grace=0)
    made.ask("train", 2, cpu=2)
    return made.run()


@pytest.mark.parametrize("harm", HARMS)
def test_a_slot_moves_off_a_node_that_is(booked, harm):
    booked.run(node("c", cpu=2))
    HARMS[harm](booked.api)
    assert booked.run().slots() == booked.recorded("train") == {"b": 1, "c": 1}
    assert booked.state("train") == ["CapacityIsFound"]


def test_a_moved_slot_holds_its_old_room_until_the_status_shows_the_new(booked):
    booked.run(node("c", cpu=2))
    HARMS["cordoned"](booked.api)
    booked.deliver()
    booked.api.faults = ["lost"] * 1000
    booked.provision()
    assert (booked.recorded("train"), booked.slots()) == ({"a": 1, "b": 1}, {"a": 1, "b": 1, "c": 1})


def test_a_slot_moves_when_another_scheduler_takes_its_host_port(office):
    made = office(node("a"))
    made.ask("train", 1, template=listening(80))
    assert made.run().run(node("b"), pod("theirs", node="a", **listening(80))).slots() == {"b": 1}


def test_a_moving_slot_does_not_repel_its_own_replacement(office):
    made = office(node("a", zone="z"))
    made.ask(
        "train", 1, template={"labels": {"app": "t"}, **avoiding(term("t", "topology.kubernetes.io/zone"))}
    )
    made.run().run(node("b", zone="z"), node("a", zone="z", unschedulable=True))
    assert made.slots() == {"b": 1}


def test_only_as_many_slots_move_as_the_node_is_over(office):
    made = office(node("a", cpu=4))
    for name in ("first", "second"):
        made.ask(name, 2)
    made.run().run(node("b"), pod("theirs", 1, node="a"))
    assert made.slots() == {"a": 3, "b": 1}


def test_with_no_pods_yet_a_booking_that_cannot_be_mended_fails_and_frees_the_rest(booked):
    HARMS["gone"](booked.api)
    assert booked.run().state("train") == ["CapacityIsFound", "FailedToBookCapacity"]
    assert not booked.slots()


@pytest.mark.parametrize("is_seen", [True, False], ids=["pod seen", "pod's event late"])
def test_with_pods_running_it_is_degraded_not_failed_and_mended_when_room_comes(booked, is_seen):
    booked.api.put(pod("p", 2, consumes="train", node="b"))
    if is_seen:
        booked.run()
    HARMS["gone"](booked.api)
    booked.deliver(NODES)
    booked.provision()
    assert booked.request("train").condition("BookingDegraded").message == (
        "1 of its 2 pods lost their room. Of those, 0 of 1 pods fit; 1 needs cpu"
    )

    booked.run()
    booked.rebuild()
    assert booked.run(node("c", cpu=2)).slots() == {"c": 1}
    assert booked.state("train") == ["CapacityIsFound"]


@pytest.mark.parametrize("lands", [False, True], ids=["the announcement is lost", "it lands late"])
def test_a_booking_that_breaks_before_it_is_announced_is_never_left_in_part(office, lands):
    made = office(node("a", cpu=2), node("b", cpu=2), booking_grace=0)
    made.ask("train", 2, cpu=2)
    made.deliver()
    made.api.faults = ["late"]
    made.provision()
    made.api.delete(NODES, "a")
    made.deliver()
    if lands:
        made.api.land_late()
    made.run().api.land_late()

    assert not made.run().slots()
    assert made.state("train") == (["CapacityIsFound", "FailedToBookCapacity"] if lands else [])


def test_a_promise_with_no_record_is_booked_around_its_running_pods(booked):
    booked.run(pod("p", 2, consumes="train", node="a"))
    del booked.api.objects[REQUESTS.name, "train"]["status"]["provisioningClassDetails"]
    booked.rebuild((PODS,))
    assert booked.run().slots() == booked.recorded("train") == {"b": 1}


@pytest.mark.parametrize(
    ("republished", "failure"),
    [("gpu-0", []), ("other", []), (None, ["FailedToBookCapacity"])],
    ids=["the same device", "another", "none"],
)
def test_a_booking_waits_for_the_last_slice_of_a_pool_that_is_being_republished(office, republished, failure):
    def part(name, generation, *devices):
        listed = [device(each) for each in devices if each]
        return resource_slice(name, listed, pool="a", generation=generation, count=2, nodeName="a")

    pool = (part("x", 1), part("y", 1, "gpu-0"))
    made = office(node("a"), device_class(), claim_template("one"), *pool, booking_grace=0)
    made.ask("train", 1, template=from_template("one"))
    assert made.run().run(part("x", 2)).state("train") == ["CapacityIsFound"]
    assert made.run(part("y", 2, republished)).state("train")[1:] == failure
