"""What `/readyz` and `berth status` say of a lane that nobody serves, and workers for single lanes."""

from contextlib import suppress

import psutil
import pytest

from berth.model.kinds import NODES, PODS
from berth.settings import Lane, Settings
from berth_cli.sandbox.objects import node, pod
from state import queue, status
from state.queue import EVENT_QUEUE, SLOW_POD_QUEUE, Offer, Outcome
from state.status import read_status
from tasks.app import doorbell, make_app
from tasks.pool import processes_by_lane
from tests.support.desk import ids
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _brief_stalls(monkeypatch):
    monkeypatch.setattr(status, "STALL_SECONDS", 0.05)


def stalled(desk):
    now = read_status(desk.store)
    return [lane for lane in Lane if now.stalls([lane])], now.waiting_for()


def test_ingest_that_stands_still_makes_berth_unready_until_it_moves(desk):
    desk.send(NODES, node("a"))
    (cause,) = eventually(lambda: stalled(desk)[1])
    assert "the ingest lane" in cause
    assert read_status(desk.store).lanes["ingest"].backlog == 1
    desk.ingest(NODES)
    assert stalled(desk) == ([], [])


def test_quick_decisions_that_stand_still_make_berth_unready_until_they_move(desk):
    desk.see(PODS, pod("p"), pod("q"))
    (cause,) = eventually(lambda: stalled(desk)[1])
    assert "the decide lane" in cause
    lane = read_status(desk.store).lanes["decide"]
    assert lane.backlog == 2
    assert lane.oldest_seconds >= 0.05
    desk.take()
    assert stalled(desk) == ([], [])


@pytest.mark.parametrize("lane", [Lane.SEARCH, Lane.WRITE])
def test_the_lanes_that_tenants_can_slow_are_reported_and_leave_berth_ready(desk, lane):
    desk.see(PODS, pod("p"))
    desk.settle(desk.take(), Outcome("p", lane=lane))
    assert eventually(lambda: stalled(desk)[0]) == [lane]
    assert stalled(desk)[1] == []


def test_a_long_search_counts_as_progress(desk):
    desk.see(PODS, pod("p"), pod("q"))
    batch = desk.take()
    desk.settle(batch, *(Outcome(name, lane=Lane.SEARCH) for name in ids(batch)))
    batch = queue.take(desk.store, SLOW_POD_QUEUE, 1, 600)
    eventually(lambda: stalled(desk)[0])
    queue.renew(desk.store, [(SLOW_POD_QUEUE, batch)], 600)
    lane = read_status(desk.store).lanes["search"]
    assert lane.still_seconds < lane.oldest_seconds


def test_events_that_give_way_to_bindings_do_not_stand_still(desk):
    queue.offer(desk.store, EVENT_QUEUE, [Offer("event", "body")])
    desk.store.redis.set(desk.store.key("binding-now"), "")
    eventually(lambda: read_status(desk.store).lanes["write"].oldest_seconds > 0.05)
    assert stalled(desk) == ([], [])


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, {"ingest": 1, "decide": 2, "search": 1, "write": 1}),
        ({"workers": 1}, {"ingest": 1, "decide": 1, "search": 1, "write": 1}),
        ({"workers": 3, "lanes": "search"}, {"search": 3}),
    ],
)
def test_each_lane_gets_its_processes(settings, sizes):
    assert processes_by_lane(Settings(**settings)) == sizes


def test_a_lane_that_no_worker_serves_waits_for_one_that_does(cluster, replicas):
    cluster.create_all([node("a"), pod("p")])
    replica = replicas.start(lanes="ingest,decide,search").wait_ready()
    eventually(lambda: 'berth_lane_backlog{lane="write"} 1.0' in replica.get("/metrics")[1])
    assert cluster.node_of("p") is None
    replicas.start(lanes="write", workers=1)
    eventually(lambda: cluster.node_of("p"))


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_the_other_lanes_stop_while_one_is_busy_and_has_yet_to_begin_its_next_task(replicas, redis_url):
    """Celery forgets such a task as it stops, and never reads its result."""
    replica = replicas.start(workers=1).wait_ready()
    supervisor = psutil.Process(replica.pid)
    processes = eventually(
        lambda: next(
            (own for role in supervisor.children() if len(own := role.children()) == len(Lane)), None
        )
    )
    app = make_app(Settings(redis_url=redis_url))
    (stats,) = eventually(lambda: app.control.inspect(limit=1).stats()).values()
    (busy,) = map(psutil.Process, stats["pool"]["lanes"][Lane.SEARCH])
    others = [each for each in processes if each != busy]
    busy.suspend()
    doorbell(app)(SLOW_POD_QUEUE.bell)
    eventually(lambda: any((app.control.inspect(limit=1).reserved() or {}).values()))
    supervisor.terminate()
    eventually(lambda: all(map(has_ended, others)))
    assert not has_ended(busy)
    busy.resume()
    eventually(lambda: replica.exit_code is not None)
    assert replica.exit_code == 0
    assert "did not stop in time" not in replica.output()
