"""With `BERTH_PREEMPT_BOOKINGS`, a higher priority displaces a booking whose pods have not come."""

import pytest

from berth.model.kinds import PODS
from berth_cli.sandbox.objects import node, pod
from tests.preemption.objects import priority_classes
from tests.support.constraints import listening

WHOLE, PREEMPTED = ["CapacityIsFound"], ["CapacityIsFound", "Preempted"]
CLASSES = priority_classes()


@pytest.fixture
def booked(office):
    made = office(node("a", cpu=2), *CLASSES, preempt_bookings=True)
    made.ask("low", 2)
    return made.run()


def scheduled_message(made, name):
    """The refusal that is queued to be written."""
    uid, store = made.api.objects[PODS.name, name]["metadata"]["uid"], made.desk.store
    return store.redis.hget(store.key("queue:refusals:bodies"), uid)


def test_by_default_a_booking_stands_and_the_pod_is_told_of_it_without_its_name(office):
    made = office(node("a", cpu=2), node("small", cpu=1))
    made.ask("secret", 1, cpu=2)
    made.run().run(pod("urgent", 2, priority=100), pod("huge", 3))
    assert (made.node_of("urgent"), made.state("secret")) == (None, WHOLE)
    message = scheduled_message(made, "urgent")
    assert "1 node(s) had room for it that is booked" in message
    assert "secret" not in message
    assert "booked" not in scheduled_message(made, "huge")


def test_a_pod_that_lacks_only_a_booked_port_is_told_so_too(office):
    made = office(node("a"))
    made.ask("web", 1, template=listening(80))
    assert "that is booked" in scheduled_message(made.run().run(pod("p", **listening(80))), "p")


def test_a_pod_gets_the_room_only_once_the_request_says_that_it_failed(booked):
    booked.run(pod("small", 1)).api.put(pod("urgent", 2, priority=100))
    booked.deliver()
    booked.api.faults = ["lost"] * 1000
    for _ in range(3):
        booked.schedule()
        booked.provision()
    assert (booked.state("low"), booked.slots(), booked.cpu("a")) == (WHOLE, {"a": 2}, 2)
    booked.api.faults.clear()
    assert (booked.run().state("low"), booked.node_of("urgent")) == (PREEMPTED, "a")
    assert booked.request("low").since("Failed")


@pytest.mark.parametrize(
    "asker",
    [
        pod("p", 1),
        pod("p", 1, priority=100, preemptionPolicy="Never"),
        pod("p", 3, priority=100),
        pod("p", 1, priority=100, nodeSelector={"pool": "other"}),
    ],
    ids=["equal priority", "may not preempt", "too large", "for other nodes"],
)
def test_no_booking_is_displaced_by_a_pod_that_is(booked, asker):
    assert (booked.run(asker).state("low"), booked.node_of("p")) == (WHOLE, None)


@pytest.mark.parametrize("is_seen", [True, False], ids=["pod seen", "pod's event late"])
def test_a_booking_whose_first_pod_has_come_stands(booked, is_seen):
    booked.api.put(pod("urgent", 1, priority=100, preemptionPolicy="PreemptLowerPriority"))
    booked.api.put(pod("first", 1, consumes="low", node="a", priority=100))
    booked.deliver(PODS, most=None if is_seen else 1)
    booked.schedule()
    booked.provision()
    assert (booked.run().state("low"), booked.node_of("urgent")) == (WHOLE, None)


def test_consumers_that_were_held_up_do_not_take_their_displaced_bookings_room(booked):
    gated = {"schedulingGates": [{"name": "kueue.x-k8s.io/topology"}]}
    booked.run(pod("p", 1, consumes="low", **gated)).api.put(pod("urgent", 2, priority=100))
    booked.deliver()
    booked.schedule()
    booked.provision()
    raw = booked.api.objects[PODS.name, "p"]
    booked.run(raw | {"spec": raw["spec"] | {"schedulingGates": []}})
    assert (booked.state("low"), booked.node_of("urgent"), booked.node_of("p")) == (PREEMPTED, "a", None)


def test_only_the_lowest_bookings_that_are_needed_go_and_each_pod_gets_its_own(office):
    made = office(node("a", cpu=3), *CLASSES, preempt_bookings=True)
    made.ask("mid", 1, template={"priorityClassName": "mid"})
    made.ask("older", 1, age=10)
    made.ask("younger", 1)
    made.run().run(pod("p0", 1, priority=100))
    assert [made.state(each) for each in ("mid", "older", "younger")] == [WHOLE, WHOLE, PREEMPTED]
    made.run(pod("p1", 1, priority=100), pod("p2", 1, priority=100))
    assert [made.node_of(f"p{at}") for at in range(3)] == ["a"] * 3


def test_a_waiting_pod_displaces_a_booking_once_that_would_be_enough(office):
    made = office(node("a", cpu=2), pod("busy", 1, node="a", priority=200), preempt_bookings=True)
    made.ask("low", 1)
    assert made.run().run(pod("urgent", 2, priority=100)).state("low") == WHOLE
    made.api.delete(PODS, "busy")
    assert (made.run().state("low"), made.node_of("urgent")) == (PREEMPTED, "a")


def test_a_pod_that_needs_a_running_pods_room_too_displaces_the_booking_and_is_nominated(office):
    made = office(node("a", cpu=2), pod("running", 1, node="a"), preempt_bookings=True)
    made.ask("low", 1)
    assert made.run().run(pod("urgent", 2, priority=100)).state("low") == PREEMPTED
    assert [each.pod.name for each in made.desk.snapshot().nominations.values() if each.amounts] == ["urgent"]


def test_a_request_displaces_bookings_and_smaller_work_gets_none_of_their_room(office):
    made = office(node("a", cpu=2), *CLASSES, preempt_bookings=True)
    for name in ("one", "two"):
        made.ask(name, 1)
    made.run().run(pod("small", 1))
    made.ask("high", 2, template={"priorityClassName": "high"}, parameters={"noRetry": "true"})
    assert [made.run().state(each) for each in ("one", "two", "high")] == [PREEMPTED, PREEMPTED, WHOLE]
    assert made.node_of("small") is None
