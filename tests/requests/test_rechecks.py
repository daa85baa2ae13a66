"""Slots are rechecked when anything that a rule reads changes, and a short loss fails no booking."""

import time

import pytest

from berth.model.base import timestamp
from berth.model.kinds import NODES, PODS, REQUESTS
from berth.policy.requests.status import LOST
from berth_cli.sandbox.objects import HOST, ZONE, node, pod
from tests.requests.test_damage import HARMS
from tests.support.constraints import avoiding, term
from tests.support.waiting import eventually

TRAIN = {"labels": {"app": "train"}}


def joining(*terms):
    return {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}}


def theirs(name, host, **options):
    return pod(name, node=host, scheduler="default-scheduler", **options)


@pytest.fixture
def zoned(office):
    """Books one slot on `a`. The node `near` is in its zone, and `far` is not."""

    def book(*manifests, **template):
        made = office(node("a", zone="x"), *manifests)
        made.ask("train", 1, template=TRAIN | template)
        assert made.run().run(node("near", cpu="500m", zone="x"), node("far", zone="y")).slots() == {"a": 1}
        return made

    return book


@pytest.mark.parametrize(("host", "key"), [("a", HOST), ("near", ZONE)])
def test_a_slot_moves_away_from_another_schedulers_pod_that_repels_it(zoned, host, key):
    made = zoned().run(theirs("rival", host, **avoiding(term("train", key))))
    assert made.slots() == made.recorded("train") == {"far": 1}


@pytest.mark.parametrize("host", ["a", "near"])
def test_a_slot_moves_away_from_a_pod_that_gets_a_label_that_it_avoids(zoned, host):
    made = zoned(**avoiding(term("noisy", ZONE))).run(theirs("rival", host))
    assert made.slots() == {"a": 1}
    rival = made.api.objects[PODS.name, "rival"]
    rival["metadata"]["labels"] = {"app": "noisy"}
    assert made.run(rival).slots() == {"far": 1}


def test_a_slot_moves_when_a_repelling_pods_node_joins_its_zone(zoned):
    made = zoned(
        node("other", cpu="500m", zone="z"), theirs("rival", "other", **avoiding(term("train", ZONE)))
    )
    assert made.run(node("other", cpu="500m", zone="x")).slots() == {"far": 1}


def test_a_slot_follows_the_pod_that_it_must_join_and_stays_while_there_is_none(zoned):
    made = zoned(theirs("db", "a", labels={"app": "db"}), **joining(term("db", HOST)))
    made.api.delete(PODS, "db")
    assert (made.run().slots(), made.state("train")) == ({"a": 1}, ["CapacityIsFound"])
    assert made.run(theirs("db", "far", labels={"app": "db"})).slots() == {"far": 1}


def test_a_slot_moves_when_other_pods_skew_its_spread(zoned):
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    made = zoned(topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": TRAIN["labels"]}}])
    assert made.run(theirs("peer", "near", **TRAIN)).slots() == {"far": 1}


@pytest.mark.parametrize("harm", HARMS)
def test_a_booking_outlasts_a_short_loss_and_nobody_gets_its_room(office, harm):
    made = office(node("a", cpu=2))
    made.ask("train", 1, cpu=2)
    made.run().run(pod("urgent", 1, priority=1000))
    HARMS[harm](made.api)
    assert made.run().request("train").since("BookingDegraded")
    made.rebuild()
    assert not made.run().request("train").ended_at

    if harm == "overfilled":
        made.api.delete(PODS, "theirs")
    else:
        made.api.put(node("a", cpu=2))
    assert (made.run().state("train"), made.node_of("urgent")) == (["CapacityIsFound"], None)
    assert made.run(pod("p", 2, consumes="train")).node_of("p") == "a"


def test_a_booking_that_has_lost_room_is_first_in_line_for_more(office):
    made = office(node("a", cpu=1), node("b", cpu=1), pod("busy", 1, node="b", priority=2000))
    made.ask("train", 1)
    made.run().run(pod("urgent", 1, priority=1000))
    made.api.delete(NODES, "a")
    made.run().api.delete(PODS, "busy")
    made.deliver()
    made.schedule()
    assert (made.run().slots(), made.node_of("urgent")) == ({"b": 1}, None)


def test_a_loss_that_outlasts_the_grace_fails_the_booking(office):
    made = office(node("a"), booking_grace=1.1)
    made.ask("train", 1)
    made.run().api.delete(NODES, "a")
    eventually(lambda: "FailedToBookCapacity" in made.run().state("train"))
    assert not made.slots()


def test_each_of_two_losses_that_overlap_has_its_own_grace(office):
    def lost_for(seconds):
        raw = made.api.objects[REQUESTS.name, "train"]
        raw["status"]["provisioningClassDetails"][LOST] = f"a={int(time.time()) - seconds}"
        raw["status"]["conditions"][-1]["lastTransitionTime"] = timestamp(time.time() - seconds)
        made.rebuild()

    made = office(node("a", cpu=1), node("b", cpu=1))
    made.ask("train", 2)
    assert made.run().run(node("a", cpu=0)).request("train").details[LOST].startswith("a=")
    lost_for(80)
    made.api.put(node("b", cpu=0))
    made.run(node("a", cpu=1))
    assert made.request("train").details[LOST].startswith("b=")
    assert made.run(node("b", cpu=1)).state("train") == ["CapacityIsFound"]
    assert LOST not in made.request("train").details

    made.run(node("a", cpu=0))
    lost_for(80)
    assert made.run().state("train")[-1] == "FailedToBookCapacity"
