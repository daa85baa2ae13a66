"""Who gets freed room, on the real ledger with the order of every step chosen by the test."""

import itertools
import time

import pytest

from berth.model.base import timestamp
from berth.model.kinds import NODES, PODS
from berth.model.waiter import LAST
from berth.placement.preemption.placer import PreemptingPlacer
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, node, pod
from state import queue
from state.line import look_ahead
from state.queue import POD_QUEUE
from state.status import read_status
from tasks import line, schedule
from tasks.drain import Tally
from tasks.requests.cycle import answer_requests
from tests.requests.office import Office
from tests.support.constraints import avoiding, term

NEVER = {"preemptionPolicy": "Never"}
REAL_REDIS = pytest.mark.parametrize("redis", ["redis"], indirect=True)
"""For the tests that are too large for fakeredis."""


def aged(seconds, manifest):
    manifest["metadata"]["creationTimestamp"] = timestamp(time.time() - seconds)
    return manifest


def running(name, cpu, on="a"):
    return pod(name, cpu, node=on, priority=2000)


def bound(office):
    return {raw["metadata"]["name"] for raw in office.api.all(PODS) if raw["spec"].get("nodeName")}


def free(office, *names):
    for name in names:
        office.api.delete(PODS, name)
    office.deliver()


@pytest.fixture
def reviews(monkeypatch):
    """The names of the pods that reviews have judged."""
    names, headroom = [], PreemptingPlacer.headroom
    monkeypatch.setattr(
        PreemptingPlacer, "headroom", lambda placer, pod: names.append(pod.name) or headroom(placer, pod)
    )
    return names


@REAL_REDIS
def test_a_higher_priority_wins_however_many_waited_first_and_only_it_is_reviewed(redis, reviews):
    low = (pod(f"low-{index}", f"{1500 + index}m", labels={"index": str(index)}) for index in range(300))
    office = Office(redis, node("a", 2), running("leaving", 2), *low).run()
    office.run(pod("urgent", 2, priority=1000, **NEVER))
    reviews.clear()
    free(office, "leaving")
    assert bound(office.run()) == {"urgent"}
    assert reviews[0] == "urgent"
    assert len(reviews) <= 2  # the next in line is looked at, and found to have to wait


@REAL_REDIS
def test_a_release_costs_no_review_for_those_that_it_cannot_help(redis, reviews):
    huge = (pod(f"huge-{index}", 1, f"{100 + index}Gi", priority=2000) for index in range(4000))
    office = Office(redis, node("a", 2), node("b", 1), running("leaving", 2), *huge).run(pod("last", 2))
    assert redis.hlen(office.desk.store.key("queue:pods:groups")) == 4001
    reviews.clear()
    free(office, "leaving")
    assert bound(office.run()) == {"last"}
    assert reviews == ["last"]


def test_within_a_priority_the_oldest_win_whatever_their_shapes(redis):
    office = Office(redis, node("a", 3), running("leaving", 3))
    sizes = itertools.cycle(["1000m", "999m"])
    office.run(*(aged(100 - 5 * index, pod(f"p{index}", next(sizes))) for index in reversed(range(6))))
    free(office, "leaving")
    assert bound(office.run()) == {"p0", "p1", "p2"}


def test_a_batch_that_does_not_fit_whole_is_served_by_age_and_not_by_shape(redis):
    sizes = itertools.cycle(["1000m", "999m"])
    office = Office(
        redis, node("a", 3), *(aged(100 - index, pod(f"p{index}", next(sizes))) for index in range(6))
    )
    assert bound(office.run()) == {"p0", "p1", "p2"}


@pytest.mark.parametrize(("priority", "winner"), [(0, "waiting"), (1, "newcomer")])
def test_a_newcomer_that_comes_with_the_release_wins_only_by_priority(redis, priority, winner):
    office = Office(redis, node("a", 2), running("leaving", 2)).run(aged(10, pod("waiting", 2)))
    office.api.put(pod("newcomer", 1, priority=priority, **NEVER))
    free(office, "leaving")
    assert bound(office.run()) == {winner}


def test_an_added_node_goes_by_the_same_order_even_for_a_resource_that_no_node_had(redis):
    gpu = {"resources": {"nvidia.com/gpu": 1}}
    office = Office(redis, node("a")).run(pod("low", 1, **gpu), pod("urgent", 2, priority=9, **gpu, **NEVER))
    assert bound(office.run(node("b", **gpu), pod("newcomer", "1m", **gpu))) == {"urgent"}


def test_room_that_a_release_on_another_node_opens_goes_by_the_same_order(redis):
    apart = avoiding(term("loner", key="topology.kubernetes.io/zone"))
    office = Office(redis, node("a", "100m", zone="z"), node("b", 2, zone="z"))
    office.run(pod("leaving", node="a", priority=2000, labels={"app": "loner"}))
    office.run(pod("urgent", 2, priority=9, **apart, **NEVER))
    office.api.put(pod("newcomer", 1))
    free(office, "leaving")
    assert bound(office.run()) == {"urgent"}


@pytest.mark.parametrize("first", ["provision", "schedule"])
@pytest.mark.parametrize(
    ("priority", "pod_age", "pod_wins"), [(1000, 0, True), (0, 20, True), (0, 0, False), (-1, 20, False)]
)
def test_pods_and_requests_stand_in_one_line(redis, first, priority, pod_age, pod_wins):
    office = Office(redis, node("a", 2), running("leaving", 2))
    office.ask("job", 2, age=10)
    office.run(aged(pod_age, pod("p", 2, priority=priority, **NEVER)))
    free(office, "leaving")
    getattr(office, first)()
    office.run()
    assert (bound(office), office.state("job")) == (({"p"}, []) if pod_wins else (set(), ["CapacityIsFound"]))


def test_a_new_request_does_not_overtake_a_parked_pod(redis):
    office = Office(redis, node("a", 2), running("leaving", 2)).run(pod("urgent", 2, priority=9, **NEVER))
    office.ask("job", 1)
    free(office, "leaving")
    office.provision()
    assert (bound(office.run()), office.state("job")) == ({"urgent"}, [])


def test_a_request_keeps_its_place_while_its_status_is_being_written(redis):
    office = Office(redis, node("a", 2), running("leaving", 2))
    office.ask("job", 2, age=10)
    office.deliver()
    answer_requests(office.runtime)  # and nobody serves the write lane
    office.api.put(pod("newcomer", 1))
    free(office, "leaving")
    office.schedule()
    assert (bound(office.run()), office.state("job")) == (set(), ["CapacityIsFound"])


def test_a_scale_up_keeps_its_place_while_the_node_groups_are_read(redis):
    office = Office(redis, node("a", 2), running("leaving", 2), provider="cluster-api")
    office.ask("job", 2, age=10, request_class=ATOMIC_SCALE_UP)
    office.deliver()
    answer_requests(office.runtime)  # and nobody serves the write lane
    office.api.put(pod("newcomer", 1))
    free(office, "leaving")
    office.schedule()
    answer_requests(office.runtime)
    assert (bound(office), office.slots()) == (set(), {"a": 2})


@pytest.mark.parametrize("first", ["provision", "schedule"])
@pytest.mark.parametrize("pod_age", [0, 1000])
def test_kept_room_is_still_kept_right_after_a_rebuild(redis, first, pod_age):
    office = Office(redis, node("a", 4), running("staying", 1))
    office.ask("starving", 4, age=400)
    office.run().run(*(aged(pod_age, pod(f"small-{index}", 1)) for index in range(3)))
    assert bound(office) == {"staying"}
    office.rebuild()
    getattr(office, first)()
    assert bound(office.run()) == {"staying"}
    free(office, "staying")
    assert office.run().state("starving") == ["CapacityIsFound"]


def test_a_batch_commits_only_after_the_one_ahead_of_it(redis, monkeypatch):
    office = Office(redis, node("a", 2), pod("urgent", 2, priority=9, **NEVER), pod("low", 1))
    store, runtime = office.desk.store, office.runtime
    ahead, behind = (queue.take(store, POD_QUEUE, 1, 600) for _ in range(2))

    def decide(batch):
        queue.settle(store, POD_QUEUE, batch.owner, schedule.attempt(runtime, batch, Tally()))

    waits = iter([lambda: decide(ahead)])
    monkeypatch.setattr(line.time, "sleep", lambda seconds: next(waits, int)())
    decide(behind)
    monkeypatch.undo()
    assert bound(office.run()) == {"urgent"}


def test_a_group_that_is_parked_on_an_old_snapshot_gets_the_room_that_was_freed_meanwhile(redis):
    office = Office(redis, node("a", 2), running("leaving", 2), pod("urgent", 2, priority=9, **NEVER))
    store = office.desk.store
    batch = queue.take(store, POD_QUEUE, 1, 600)
    outcomes = schedule.attempt(office.runtime, batch, Tally())
    office.api.put(pod("low", 1))
    free(office, "leaving")
    queue.settle(store, POD_QUEUE, batch.owner, outcomes)
    assert bound(office.run()) == {"urgent"}


def test_nothing_is_left_of_a_group_whose_members_have_gone(redis):
    office = Office(redis, node("a", 1)).run(pod("p", 2), pod("q", 3))
    assert read_status(office.desk.store).queues["pods"].parked == 2
    free(office, "p", "q")
    office.api.delete(NODES, "a")
    office.run()
    assert not [key for key in redis.keys("*") if "waiter" in key or key.endswith(("woken", "deciding"))]


def test_a_burst_of_requests_is_booked_in_order_and_one_that_does_not_fit_holds_up_nobody(redis):
    office = Office(redis, node("a", 4))
    for age, (name, cpu) in enumerate([("last", 1), ("after", 1), ("huge", 3), ("second", 1), ("first", 2)]):
        office.ask(name, 1, cpu, age=10 + 5 * age)
    office.run()
    booked = {name for name in ("first", "second", "huge", "after", "last") if office.state(name)}
    assert booked == {"first", "second", "after"}


def test_the_end_of_the_line_is_a_letter_since_only_those_sort_after_digits_in_every_locale(redis):
    assert look_ahead(Office(redis).desk.store, "").active == LAST
    assert LAST.isalpha()


def test_a_victim_that_leaves_costs_no_review_for_other_preemptors(redis, reviews):
    names = [f"n{index}" for index in range(8)]
    office = Office(
        redis, *(node(name, 2) for name in names), *(pod(f"on-{name}", 2, node=name) for name in names)
    )
    office.run(*(pod(f"urgent-{name}", 2, priority=9) for name in names)).run()
    nominee = {each.node: each.pod.name for each in office.runtime.catch_up().nominations.values()}
    assert sorted(nominee) == names
    reviews.clear()
    free(office, "on-n3")
    assert nominee["n3"] in bound(office.run())
    assert set(reviews) == {nominee["n3"]}
