"""Who gets freed room: by priority, then age, and a large request is not starved."""

import time
from collections import Counter
from itertools import groupby

import orjson
import pytest

from berth.model.kinds import PODS, REQUESTS
from berth.model.requests.request import Request
from berth.policy.requests.starvation import period_of
from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod

HIGH = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "high"},
    "value": 9,
}
KEEPING = {"keep_room_after": 100, "keep_room_for": 100}


def full(office, **settings):
    return office(
        HIGH, node("a", cpu=4), *(pod(f"old{index}", 1, node="a") for index in range(4)), **settings
    )


def kept(made):
    return {hold.node: hold.amounts["cpu"] for hold in made.desk.snapshot().nominations.values()}


@pytest.mark.parametrize("batch_size", [1, 256])
def test_freed_room_goes_by_priority_then_age(office, batch_size):
    made = full(office, batch_size=batch_size)
    made.ask("young", 1, age=1)
    made.ask("old", 1, age=50)
    made.ask("urgent", 1, template={"priorityClassName": "high"})
    made.run()
    served = []
    for index in range(3):
        made.api.delete(PODS, f"old{index}")
        made.run()
        served += [name for name in ("young", "old", "urgent") if made.state(name) and name not in served]
    assert served == ["urgent", "old", "young"]


def test_freed_room_wakes_only_the_requests_that_it_can_help(office):
    made = full(office)
    made.ask("small", 1)
    made.ask("large", 3)
    made.run().api.delete(PODS, "old0")
    made.deliver()
    assert made.schedule() == "1 offer of freed room taken up"
    assert made.provision() == "1 booked, 1 answer written"


@pytest.mark.parametrize(
    ("age", "wins"), [(0, False), (150, True), (250, False)], ids=["young", "starving", "rests"]
)
def test_room_is_kept_for_a_request_that_has_waited_but_only_for_a_while(office, age, wins):
    made = full(office, **KEEPING)
    made.ask("large", 1, cpu=4, age=age)
    made.run()
    for index in range(4):
        made.api.delete(PODS, f"old{index}")
        if index % 2:
            made.ask(f"small{index}", 1)
        else:
            made.api.put(pod(f"small{index}", 1))
        made.run()
    assert bool(made.state("large")) == wins
    assert (made.cpu("a"), kept(made)) == (4, {})


def test_kept_room_is_no_larger_than_the_request_and_yields_to_higher_priority(office):
    made = office(HIGH, node("a"), node("b"), pod("x", 1, node="a"), pod("y", 3, node="b"), **KEEPING)
    made.ask("large", 1, cpu=4, age=150)
    assert kept(made.run()) == {"a": 4000}

    made.ask("small", 1, cpu=2)
    made.run(pod("beside", 1)).run(pod("urgent", 1, priority=9))
    assert (made.node_of("beside"), made.node_of("urgent")) == ("b", "a")
    assert (
        made.request("small")
        .condition("Provisioned")
        .message.endswith("freed room is kept for default/large")
    )

    made.api.delete(REQUESTS, "large")
    assert (kept(made.run()), made.state("small")) == ({}, ["CapacityIsFound"])


def test_of_two_starving_requests_only_the_first_keeps_room_and_then_the_second(office):
    made = full(office, **KEEPING)
    made.ask("second", 3, age=140)
    made.run().ask("first", 2, age=150)
    assert kept(made.run()) == {"a": 2000}

    for index in range(2):
        made.api.delete(PODS, f"old{index}")
    assert (kept(made.run()), made.state("first")) == ({"a": 3000}, ["CapacityIsFound"])


@pytest.mark.parametrize(("wait", "keep"), [(300, 300), (3, 2), (10, 70)])
def test_requests_that_starve_for_long_give_room_back_at_the_same_times(wait, keep):
    settings, cycle = Settings(keep_room_after=wait, keep_room_for=keep), wait + keep
    requests = [Request(uid="", namespace="", name="", created=at) for at in range(1, cycle, cycle // 5)]
    keeping = [
        sum(period_of(settings, each, now).keeps_room for each in requests)
        for now in range(3 * cycle, 4 * cycle)
    ]
    assert Counter(keeping) == {0: wait, len(requests): keep}


@pytest.mark.parametrize("created", range(1, 11))
def test_each_period_says_when_it_ends_and_none_without_kept_room_is_short(created):
    settings = Settings(keep_room_after=4, keep_room_for=6)
    request = Request(uid="", namespace="", name="", created=created)
    seconds = groupby(range(created, 80), lambda now: period_of(settings, request, now))
    *periods, _ = [(period, list(times)) for period, times in seconds]
    assert [period.keeps_room for period, _ in periods[:6]] == [False, True] * 3
    assert [len(times) for _, times in periods[:2]] == [4, 6]
    for period, times in periods:
        assert period.ends == times[-1] + 1
        assert len(times) <= 6 if period.keeps_room else 4 <= len(times) <= 8


def test_no_room_is_kept_for_a_request_that_could_never_fit(office):
    made = full(office, **KEEPING)
    made.ask("huge", 5, age=150)
    assert kept(made.run()) == {}


def test_kept_room_expires_with_its_period(office):
    made = office(node("a"), pod("x", 1, node="a"), **KEEPING)
    made.ask("large", 1, cpu=4, age=150)
    store = made.run().desk.store
    ((_, expires),) = store.redis.zrange(store.key("expiries"), 0, -1, withscores=True)
    assert expires / 1000 - made.request("large").created == pytest.approx(200, abs=20)


def test_misses_back_off_1_2_4_8_10_10_minutes(office):
    made = office()
    made.ask("train", 1)
    made.deliver()
    redis, key = made.desk.store.redis, made.desk.store.key
    minutes = []
    for _ in range(6):
        made.run()
        ((uid, due),) = redis.hgetall(key("queue:requests:backoff")).items()
        backoff = orjson.loads(due)
        minutes.append(round((backoff["due"] / 1000 - time.time()) / 60))
        redis.hset(key("queue:requests:backoff"), uid, orjson.dumps(backoff | {"due": 0}))
        redis.zadd(key("queue:requests:timers"), {uid: 0})
    assert minutes == [1, 2, 4, 8, 10, 10]


def test_a_promise_is_mended_from_room_that_is_kept_for_another(office):
    made = office(node("a", cpu=1), **KEEPING)
    made.ask("promised", 1)
    made.run().run(node("b"), pod("x", 1, node="b"))
    made.ask("large", 1, cpu=4, age=150)
    assert kept(made.run()) == {"b": 4000}
    assert made.run(node("a", cpu=1, unschedulable=True)).slots() == {"b": 1}
