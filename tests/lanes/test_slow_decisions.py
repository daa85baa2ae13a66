"""A costly decision moves to the search lane, where namespaces take turns, and still gets its verdict."""

import threading
import time
from collections import Counter

import pytest

from berth.model.kinds import NODES, PODS
from berth.placement.placer import Placer
from berth.placement.time_limit import OverTime, check_time
from berth.settings import Lane
from berth_cli.sandbox.objects import namespace, node, pod
from state import queue
from state.queue import SLOW_POD_QUEUE, Outcome
from tasks import time_limits
from tasks.time_limits import TimeLimits
from tests.devices.objects import DRIVER, claim, device, device_class, resource_slice, user, wanting
from tests.support.desk import ids
from tests.support.waiting import eventually

pytestmark = pytest.mark.time_limits


def spin():
    while True:
        check_time()


class Costly:
    """Makes the pods of the namespace `noisy` burn CPU in any lane, until `done` is set."""

    def __init__(self, monkeypatch):
        self.done = threading.Event()
        self.tries = Counter()
        place = Placer.place

        def slow(placer, pods, within=None):
            if pods[0].namespace == "noisy":
                self.tries[pods[0].name] += 1
                while not self.done.is_set():
                    check_time()
                    sum(range(5000))
                    time.sleep(0)  # the rig's lanes are threads
            return place(placer, pods, within)

        monkeypatch.setattr(Placer, "place", slow)


@pytest.fixture
def costly(cluster, berth, monkeypatch):
    cluster.create_all([namespace("noisy"), node("a")])
    made = Costly(monkeypatch)
    yield made
    made.done.set()


def test_others_are_placed_during_a_search_which_outlives_its_lease_and_is_done_once(cluster, berth, costly):
    berth.start(workers=1, lease_duration=4)
    cluster.create(pod("costly", namespace="noisy"))
    store = berth.host.store()

    def lease_end():
        return store.redis.zrange(store.key("queue:pods:taken"), 0, 0, withscores=True)[0][1]

    eventually(lambda: costly.tries["costly"] == 3)  # twice in `decide`, and now in `search`
    first = lease_end()
    eventually(lambda: store.now() * 1000 > first + 1000)
    cluster.create(pod("other"))
    eventually(lambda: cluster.node_of("other"))
    assert (cluster.node_of("costly", "noisy"), costly.tries["costly"]) == (None, 3)
    assert berth.status().waiting_for() == []
    costly.done.set()
    eventually(lambda: cluster.node_of("costly", "noisy"))


def test_past_the_longest_search_a_pod_is_told_why(cluster, berth, costly, monkeypatch):
    monkeypatch.setattr(time_limits, "LONGEST_SEARCH", 0.05)
    berth.start()
    cluster.create(pod("costly", namespace="noisy"))
    told = eventually(lambda: cluster.condition("Pod", "costly", "PodScheduled", "noisy"))
    assert "cost too much to judge" in told["message"]


def test_claims_with_long_lists_of_uuids_are_each_told_and_others_bind(cluster, replicas):
    names = [f"n{index}" for index in range(100)]
    cluster.create_all([namespace("noisy"), device_class(), *map(node, names)])
    cluster.create_all(
        resource_slice(name, [device(f"gpu-{at}", uuid=f"{name}-{at}") for at in range(8)]) for name in names
    )
    replicas.start().wait_ready()
    for number in range(8):
        uuids = ", ".join(f'"GPU-{number}-{at:012}"' for at in range(400))
        selector = f'device.attributes["{DRIVER}"].uuid in [{uuids}]'
        cluster.create(claim(f"c{number}", wanting(1, selector), namespace="noisy"))
    cluster.create_all(user(f"c{number}", namespace="noisy") for number in range(8))
    cluster.create(pod("other"))
    eventually(lambda: cluster.node_of("other"))
    for number in range(8):
        told = eventually(lambda name=f"c{number}": cluster.condition("Pod", name, "PodScheduled", "noisy"))
        assert "100 cannot allocate all claims" in told["message"]


def test_namespaces_take_turns_in_the_search_lane(desk):
    desk.see(NODES, node("a"))
    desk.see(
        PODS, *(pod(f"{name}{at}", namespace=name) for name in "ab" for at in range(3 if name == "a" else 2))
    )
    batch = desk.take()
    desk.settle(batch, *(Outcome(name, lane=Lane.SEARCH) for name in ids(batch)))
    served = []
    while (batch := queue.take(desk.store, SLOW_POD_QUEUE, 100, 600)).items:
        first, *rest = ids(batch)
        served.append(first)
        desk.settle(batch, Outcome(first), *(Outcome(name, again=True, lane=Lane.SEARCH) for name in rest))
    assert served == ["a0", "b0", "a1", "b1", "a2"]


def test_a_namespace_that_keeps_overrunning_is_no_longer_tried_and_others_are(monkeypatch):
    monkeypatch.setattr(time_limits, "_CREDIT_A_SECOND", 1e-6)
    monkeypatch.setattr(time_limits, "_MOST_CREDIT", 0.001)
    limits, tries = TimeLimits(), []
    for _ in range(1000):
        with pytest.raises(OverTime):
            limits.run(Lane.DECIDE, "noisy", lambda: tries.append(1) or spin())
    assert 1 < len(tries) < 15
    assert limits.run(Lane.DECIDE, "quiet", lambda: "decided") == "decided"
