"""A consumer takes its slot's place in one step, and what the slot gives up is free only once recorded."""

import pytest

from berth.model.kinds import PODS, REQUESTS
from berth_cli.sandbox.objects import node, pod, pod_template, request
from state.queue import REQUEST_QUEUE, offer
from state.status import read_status
from tests.support.constraints import avoiding, listening, near, term

OLD_ANNOTATION = {"cluster-autoscaler.kubernetes.io/consume-provisioning-request": "train"}
THEIRS = {"scheduler": "default-scheduler"}


@pytest.fixture
def booked(office):
    """Two slots of 2 cpu fill node a."""
    made = office(node("a", cpu=4))
    made.ask("train", 2, cpu=2)
    return made.run()


@pytest.mark.parametrize(
    "consumer",
    [
        pod("p", 2, consumes="train"),
        pod("p", 2, annotations=OLD_ANNOTATION),
        pod("p", 2, consumes="train", node="a", **THEIRS),
        pod("p", 2, annotations=OLD_ANNOTATION, node="a", **THEIRS),
    ],
    ids=["ours", "ours, old annotation", "another scheduler's", "another scheduler's, old annotation"],
)
def test_a_consumer_is_never_counted_on_top_of_its_slot(booked, consumer):
    booked.api.put(consumer)
    for step in (booked.deliver, booked.schedule, booked.deliver, booked.provision):
        step()
        assert booked.cpu("a") == 4
    assert (booked.node_of("p"), booked.slots(), booked.recorded("train")) == ("a", {"a": 1}, {"a": 1})


@pytest.mark.parametrize(
    ("cpu", "where", "ends", "left"),
    [(1, "a", False, 3), (2, "b", False, 2), (2, "a", True, 2)],
    ids=["it was smaller", "it landed elsewhere", "it ended"],
)
def test_what_a_slot_gives_up_is_free_only_once_the_status_records_it(booked, cpu, where, ends, left):
    booked.api.put(pod("p", cpu, consumes="train", node=where, **THEIRS))
    if ends:
        booked.api.delete(PODS, "p")
    booked.api.put(pod("stranger", 1))
    booked.deliver()
    booked.api.faults = ["lost"]
    booked.provision()
    booked.schedule()
    assert (booked.cpu("a"), booked.node_of("stranger")) == (4, None)

    booked.run()
    assert (booked.cpu("a"), booked.node_of("stranger")) == (left + 1, "a")


def test_a_larger_consumer_gets_only_room_that_is_free(booked):
    booked.run(pod("p", 3, consumes="train"))
    assert (booked.node_of("p"), booked.slots()) == (None, {"a": 2})

    booked.run(node("a", cpu=5))
    assert (booked.node_of("p"), booked.slots(), booked.cpu("a")) == ("a", {"a": 1}, 5)


@pytest.mark.parametrize("name", ["train", "no-such-request"])
def test_a_consumer_with_no_booking_left_is_an_ordinary_pod(booked, name):
    booked.run(*(pod(f"p{index}", 2, consumes="train") for index in range(2)), pod("extra", 2, consumes=name))
    assert booked.state("train") == ["CapacityIsFound", "CapacityBookingConsumed"]
    assert booked.node_of("extra") is None

    assert booked.run(node("b")).node_of("extra") == "b"


def test_a_consumer_that_waits_is_woken_by_its_booking(office):
    made = office(node("a", cpu=2), pod("other", 2, node="a"))
    made.ask("train", 1, cpu=2)
    made.run(pod("p", 2, consumes="train"))
    made.api.delete(PODS, "other")
    made.deliver()
    made.provision()
    assert made.run().node_of("p") == "a"


def test_a_slot_opens_again_if_its_consumer_goes_before_it_is_bound(booked):
    booked.api.put(pod("p", 2, consumes="train"))
    booked.deliver()
    booked.api.faults = ["lost"]
    booked.schedule()
    assert booked.slots() == {"a": 1}

    booked.api.delete(PODS, "p")
    assert booked.run().slots() == booked.recorded("train") == {"a": 2}


@pytest.mark.parametrize(
    "rules", [listening(80), avoiding(term("train"))], ids=["host port", "anti-affinity"]
)
def test_a_slot_bars_others_as_its_pod_would_but_not_its_consumer(office, rules):
    made, options = office(node("a"), node("b")), {"labels": {"app": "train"}, **rules}
    made.ask("train", 2, template=options)
    made.run().run(pod("stranger", **options), *(pod(name, 1, consumes="train", **options) for name in "pq"))
    assert (made.node_of("stranger"), {made.node_of(name) for name in "pq"}) == (None, {"a", "b"})


def test_each_consumer_takes_a_slot_of_its_own_set(office):
    made = office(node("a", cpu=4), node("b", cpu=1), pod_template("leader", 1), pod_template("worker", 4))
    made.run(request("train", {"worker": 1, "leader": 1}))
    made.run(pod("leader", 1, consumes="train")).run(pod("worker", 4, consumes="train"))
    assert (made.node_of("leader"), made.node_of("worker")) == ("b", "a")


@pytest.mark.parametrize("order", [(PODS, REQUESTS), (REQUESTS, PODS)], ids=["pods first", "requests first"])
@pytest.mark.parametrize("is_recorded", [True, False], ids=["recorded", "not yet recorded"])
def test_in_a_rebuild_a_consumer_uses_exactly_one_slot(booked, order, is_recorded):
    booked.api.put(pod("p", 2, consumes="train", node="a", **THEIRS))
    if is_recorded:
        booked.run()

    booked.rebuild(order)

    assert (booked.cpu("a"), booked.slots()) == (4, {"a": 1})
    assert booked.run().recorded("train") == {"a": 1}


def test_the_pods_of_an_earlier_request_of_the_same_name_use_no_slot(booked):
    booked.run(pod("old", 2, consumes="train"))
    booked.api.delete(REQUESTS, "train")
    booked.ask("train", 1, cpu=2)
    assert booked.run().slots() == {"a": 1}

    booked.rebuild()
    assert booked.run().slots() == {"a": 1}


def test_pods_that_were_bound_before_their_request_was_booked_need_no_more_room(office):
    made = office(node("a", cpu=2), pod("early", 2, consumes="train", node="a"))
    made.ask("train", 2, cpu=2, age=5, parameters={"ValidUntilSeconds": "1", "noRetry": "true"})
    assert made.run().state("train") == []  # not failed: Kueue would evict the pod

    made.run(node("b", cpu=2))
    assert (made.state("train"), made.slots()) == (["CapacityIsFound"], {"b": 1})


def test_a_request_that_has_ended_is_not_booked_again_from_its_stale_copy(booked):
    booked.run(node("b"))
    for name in "pq":
        booked.api.put(pod(name, 2, consumes="train", node="a"))
    booked.deliver()
    booked.provision()

    offer(booked.desk.store, REQUEST_QUEUE, woken=[booked.request("train").uid])
    booked.provision()
    assert read_status(booked.desk.store).counts["bookings_made"] == 1


def test_a_failed_request_whose_status_is_cleared_is_tried_again(office):
    made = office()
    made.ask("train", 1, parameters={"noRetry": "true"})
    assert made.run().state("train") == ["CapacityIsNotFound"]
    made.run(node("a"), made.api.objects[REQUESTS.name, "train"] | {"status": {}})
    assert made.state("train") == ["CapacityIsFound"]


def test_a_pod_that_must_be_near_a_booked_pod_waits_until_that_has_come(office):
    made, db = office(node("a", cpu=4)), {"labels": {"app": "db"}}
    made.ask("train", 1, template=db)
    made.run().api.put(pod("stranger", **near(term("db"))))
    assert (made.run().slots(), bool(made.node_of("stranger"))) == ({"a": 1}, False)

    made.api.put(pod("db", 1, consumes="train", **db))
    assert (made.run().node_of("db"), made.node_of("stranger")) == ("a", "a")
