"""What every script can rely on: writes that are put off are as safe as those that are not."""

import pytest
from redis import ResponseError

from berth.model.kinds import NODES, PODS
from berth.placement.snapshot import Snapshot
from berth_cli.sandbox.objects import node, pod
from state import queue
from state.changes import catch_up
from state.queue import POD_QUEUE, Offer, Outcome
from tests.support.desk import ids

real_redis = pytest.mark.parametrize("redis", ["redis"], indirect=True)


def test_a_script_that_fails_leaves_holds_totals_and_log_in_step(desk):
    desk.see(NODES, node("a"), node("broken"))
    desk.see(PODS, *(pod(name, 1) for name in "pqr"))
    desk.store.redis.set(desk.store.key("used:broken"), "not a hash")
    with pytest.raises(ResponseError, match="WRONGTYPE"):
        desk.commit(desk.take(), {"p": "a", "q": "a", "r": "broken"})
    stored = set(desk.store.redis.hkeys(desk.store.key("holds")))
    assert (stored, set(desk.snapshot().holds), desk.used("a")["cpu"]) == ({"p", "q"}, {"p", "q"}, 2000)


@real_redis
def test_a_full_redis_refuses_a_script_whole(desk):
    desk.see(NODES, node("a"))
    desk.see(PODS, pod("p"))
    desk.send(PODS, pod("q"), pod("r", node="a"))
    batch, redis = desk.take(), desk.store.redis

    def contents():
        return {key: redis.dump(key) for key in redis.keys(desk.store.key("*")) if redis.ttl(key) < 0}

    before = contents()
    redis.config_set("maxmemory", 1)
    try:
        for step in (
            lambda: desk.commit(batch, {"p": "a"}),
            lambda: queue.offer(desk.store, POD_QUEUE, [Offer("s", "")]),
            lambda: desk.ingest(PODS),
        ):
            with pytest.raises(ResponseError, match="maxmemory"):
                step()
    finally:
        redis.config_set("maxmemory", 0)
    before.pop(desk.store.key("log"))  # it is trimmed to make room
    assert contents().items() >= before.items()


@real_redis
def test_a_batch_may_have_more_items_than_lua_passes_to_one_command(desk):
    names = [f"{number:05}" for number in range(9000)]
    queue.offer(desk.store, POD_QUEUE, [Offer(name, name) for name in names])
    batch = desk.take(len(names))
    assert ids(batch) == [item.body for item in batch.items] == names
    desk.settle(batch, *map(Outcome, names))
    assert desk.store.redis.keys(desk.store.key("queue:*")) == []


@pytest.mark.parametrize("behind", [0, 1, 99, 100, 101, 249])
def test_a_snapshot_goes_on_from_any_change_of_a_script(desk, behind):
    names = [f"p{number}" for number in range(250)]
    desk.see(PODS, *(pod(name, node="a") for name in names))
    late = Snapshot()
    late.position = desk.snapshot().position - behind
    assert list(catch_up(desk.store, late).holds) == names[len(names) - behind :]


@real_redis
def test_absurd_pods_on_one_node_cannot_overflow_its_totals(desk):
    names = [f"p{number}" for number in range(2**13 + 1)]
    desk.see(PODS, *(pod(name, 1, "1Pi", node="a") for name in names))
    totals, used = desk.used("a"), desk.snapshot().nodes.used
    assert totals["cpu"] == 1000 * len(names)
    assert totals["memory"] == used["memory"].sum() > 2**62
    desk.lose(PODS, *names)
    assert desk.used("a") == {}
