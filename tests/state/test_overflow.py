"""What the ledger does while Redis refuses writes for want of memory."""

from contextlib import contextmanager

import pytest
from redis import OutOfMemoryError

from berth.model.kinds import NODES, PODS
from berth_cli.sandbox.objects import node, pod
from state.connection import connect
from state.store import Store
from tests.support.desk import Desk


@pytest.fixture
def redis(redis_url):
    with connect(redis_url, "berth") as client:
        yield client


@contextmanager
def full(redis):
    redis.config_set("maxmemory", 1)
    try:
        yield
    finally:
        redis.config_set("maxmemory", 0)


def survives(store, seconds):
    """Whether the epoch outlives a write that is refused when Redis has been full for so long."""
    store.redis.set(store.key("full"), round((store.now() - seconds) * 1000))
    with full(store.redis), pytest.raises(OutOfMemoryError):
        store.count({"anything": 1})
    return store.is_live()


def test_a_short_spell_costs_only_the_log_and_loses_no_event(desk):
    behind = desk.snapshot()
    desk.see(NODES, node("a"))
    desk.see(PODS, pod("p", 1, node="a"))
    desk.send(PODS, pod("q", 1, node="a"))
    assert desk.store.shortage() == ""
    with full(desk.store.redis):
        with pytest.raises(OutOfMemoryError):
            desk.ingest(PODS)
        assert "Redis is full" in desk.store.shortage()
    assert desk.store.redis.pttl(desk.store.key("full")) > 0
    desk.ingest(PODS)
    assert desk.snapshot() is not behind
    assert (list(desk.snapshot().objects(NODES)), desk.used("a")["cpu"]) == (["a"], 2000)


def test_a_watcher_waits_for_room_and_goes_on_with_its_list(desk, monkeypatch):
    redis, feed = desk.store.redis, desk.feeds[NODES]
    monkeypatch.setattr(feed.stopping, "wait", lambda _: not redis.config_set("maxmemory", 0))
    feed.begin_list()
    with full(redis):
        desk.send(NODES, node("a"))
    desk.end_list(NODES)
    assert list(desk.snapshot().objects(NODES)) == ["a"]


def test_each_epoch_in_which_redis_stays_full_gets_twice_as_long_up_to_a_minute(redis):
    for limit in (5, 10, 20, 40, 60, 60):
        store = Store(redis, "berth")
        assert survives(store, limit / 2)
        assert not survives(store, limit + 0.01)


def test_a_full_redis_can_drop_the_ledger_and_says_so_until_it_is_rebuilt(desk):
    redis = desk.store.redis
    assert not survives(desk.store, 6)
    with full(redis):
        assert redis.keys(desk.store.key("*")) == []
        assert "being rebuilt" in Store(redis, "berth").shortage()
    assert Desk(redis).open_gate().store.shortage() == ""
