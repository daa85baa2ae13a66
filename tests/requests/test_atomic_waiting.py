"""An atomic request that nothing can be ordered for waits in line like any other."""

import pytest

from berth.model.kinds import PODS
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP, CHECK_CAPACITY, node, pod, pod_template, request
from state.status import read_status

NO_GROUPS = {"provider": "cluster-api"}


def test_its_kept_room_lasts_the_whole_period_though_it_asks_for_groups_sooner(office):
    made = office(node("a"), pod("x", 1, node="a"), keep_room_after=100, keep_room_for=300, **NO_GROUPS)
    made.ask("large", 1, cpu=4, age=150, request_class=ATOMIC_SCALE_UP)
    store = made.run().desk.store
    ((_, expires),) = store.redis.zrange(store.key("expiries"), 0, -1, withscores=True)
    assert expires / 1000 - made.request("large").created == pytest.approx(400, abs=20)


@pytest.mark.parametrize("second", [ATOMIC_SCALE_UP, CHECK_CAPACITY])
def test_room_on_a_node_that_is_not_ready_does_not_wake_it(office, second):
    starting = node("a")
    starting["status"]["conditions"][0]["status"] = "False"
    made = office(starting, pod("x", 4, node="a"), pod_template("pods", 4), **NO_GROUPS)
    made.run(request("first", {"pods": 1}, request_class=ATOMIC_SCALE_UP))
    made.run(request("second", {"pods": 1}, request_class=second)).api.delete(PODS, "x")
    made.deliver()
    made.provision()
    assert read_status(made.desk.store).counts["request_misses"] == 2
    assert (made.run().state("first"), made.state("second")) == ([], [])

    assert made.run(node("b")).state("first") == ["CapacityIsFound"]
