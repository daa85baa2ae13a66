"""Two replicas, in processes of their own, on one Redis."""

import time
from collections import Counter

import orjson

from berth.model.requests.record import read_record
from berth.model.requests.request import Request
from berth_cli.sandbox.objects import node, pod, pod_template, request
from state import queue as queues
from state.connection import connect
from state.queue import REQUEST_QUEUE, Offer
from state.status import read_status
from state.store import Store
from tests.requests.helpers import KIND, QUICK_REBUILD, answer, ask, recorded, refused
from tests.support.waiting import TIMEOUT, eventually


def start_two(replicas, **settings):
    for replica in [replicas.start(workers=2, **settings) for _ in range(2)]:
        replica.wait_ready()


def test_requests_and_pods_racing_for_the_same_room_are_booked_whole_and_overbook_nothing(cluster, replicas):
    cluster.create_all([pod_template("t", 1), *(node(f"n{index}", 4) for index in range(20))])
    start_two(replicas, batch_size=2)
    cluster.create_all(
        pod(f"p{index}", 1) if index % 5 == 0 else request(f"r{index}", {"t": 7}) for index in range(50)
    )

    def room_taken():
        requests = [Request.cut(each) for each in cluster.list(KIND)]
        assert all(each.condition("Provisioned") for each in requests)
        bookings = [read_record(each.details) for each in requests if each.since("Provisioned")]
        assert {len(each.slots) for each in bookings} == {7}
        taken = Counter(slot.node for each in bookings for slot in each.slots)
        placements = cluster.placements()
        taken.update(placements.values())
        free = 80 - taken.total()
        return (free <= 0 or (free < 7 and len(placements) == 10)) and taken

    taken = eventually(room_taken)
    assert "" not in taken
    assert max(taken.values()) == 4


def test_5000_failing_requests_keep_their_own_backoff_and_delay_no_other(cluster, replicas, redis_url):
    """Copies of one refused request go straight into the queue: creating them would take minutes."""
    cluster.create_all([node("a", 4), pod_template("small", 1)])
    start_two(replicas, request_initial_backoff=2, request_max_backoff=2000)
    ask(cluster, "model", 5)
    answer(cluster, "model", status="False")
    model = Request.cut(cluster.get(KIND, "model"))
    store = Store(connect(redis_url, "berth"), "berth")
    eventually(lambda: read_status(store).queues["requests"].backing_off)
    cluster.delete(KIND, "model")
    eventually(lambda: not store.redis.exists(store.key("queue:requests:items")))
    before = Counter(read_status(store).counts)

    def misses():
        with store.redis.pipeline() as both:
            both.hvals(store.key("queue:requests:backoff")).hget(store.key("counts"), "request_misses")
            backoffs, tries = both.execute()
        return [orjson.loads(each)["misses"] for each in backoffs], int(tries) - before["request_misses"]

    started = time.monotonic()
    copies = (model.model_copy(update={"uid": f"copy-{index}"}) for index in range(5000))
    queues.offer(store, REQUEST_QUEUE, [Offer(each.uid, each.encode()) for each in copies])
    eventually(lambda: len(own := misses()[0]) == 5000 and min(own) >= 2, timeout=4 * TIMEOUT)
    # Tries are counted just before the backoffs that they cause, so the two agree between batches.
    own, _ = eventually(lambda: sum((found := misses())[0]) == found[1] and found)
    assert 2 ** max(own) - 2 <= time.monotonic() - started

    cluster.create(request("new", {"small": 1}))
    answer(cluster, "new")
    assert read_status(store).queues["requests"].backing_off == 5000
    store.redis.close()


def test_a_booking_of_many_scripts_is_announced_restored_and_freed(cluster, replicas, redis_url):
    cluster.create_all(node(f"n{index}", 20, resources={"pods": 2001}) for index in range(3))
    replicas.start(**QUICK_REBUILD).wait_ready()
    ask(cluster, "large", 6000, "10m")
    answer(cluster, "large")
    assert recorded(cluster, "large") == {"n0": 2000, "n1": 2000, "n2": 2000}

    with connect(redis_url, "berth") as redis:
        redis.flushall()
    cluster.create(pod("other", "10m"))
    refused(cluster, "other")

    cluster.delete(KIND, "large")
    eventually(lambda: cluster.node_of("other"))
