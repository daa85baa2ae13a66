"""Kueue makes a preemptor's request only after its victim has gone. The room is kept for it meanwhile."""

import time

import pytest

from berth.model.base import timestamp
from berth.model.kinds import KUEUE_WORKLOADS, PODS, REQUESTS
from berth_cli.sandbox.objects import node, pod, pod_template
from tests.requests.workloads import GROUP, condition, preempted_by, workload
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"
ONE = {"resources": {GPU: 1}}
PENDING = condition("QuotaReserved", "False", "Pending", "Pending the preemption of 1 workload(s)")


def submit(made, name, priority, count, conditions=None):
    manifest = workload(name, priority=priority, conditions=conditions)
    template = pod_template(name, 1, **ONE)["template"]
    del template["spec"]["containers"][0]["resources"]["requests"][GPU]  # the limit stands in
    manifest["spec"]["podSets"][0] |= {"count": count, "template": template}
    return made.api.put(manifest)["metadata"]["uid"]


def set_conditions(made, name, *conditions):
    made.api.put(made.api.objects[KUEUE_WORKLOADS.name, name] | {"status": {"conditions": list(conditions)}})


def ask(made, name, count):
    made.ask(f"{name}-room-1", count, template=ONE)
    owner = {"apiVersion": f"{GROUP}/v1beta2", "kind": "Workload", "name": name, "uid": name}
    made.api.objects[REQUESTS.name, f"{name}-room-1"]["metadata"]["ownerReferences"] = [owner]


def has_room(made, name):
    return bool(made.request(f"{name}-room-1").since("Provisioned"))


@pytest.fixture
def evicted(office):
    """Quota 16 on 8 GPUs: `low` runs and `mid` waits. Kueue evicts `low` for `high`, and its pods end."""

    def evict(*, mid=8, high=8, one_by_one=True, stopped=8, **settings):
        made = office(*(node(each, cpu=8, resources={GPU: 4}) for each in "ab"), **settings)
        for name, priority, count in (("low", 1, 8), ("mid", 10, mid)):
            submit(made, name, priority, count)
            ask(made, name, count)
            made.run()
        made.run(*(pod(f"low-{at}", 1, consumes="low-room-1", **ONE) for at in range(8)))
        uid = submit(made, "high", 100, high, [PENDING])
        set_conditions(made, "low", preempted_by(uid, at=timestamp(time.time())))
        made.api.delete(REQUESTS, "low-room-1")
        for at in range(stopped):
            if one_by_one:
                made.run()
            made.api.delete(PODS, f"low-{at}")
        return made.run()

    return evict


@pytest.mark.parametrize("one_by_one", [True, False], ids=["pods end one by one", "all at once"])
@pytest.mark.parametrize("mid", [1, 8])
def test_the_preemptor_gets_its_victims_room(evicted, mid, one_by_one):
    made = evicted(mid=mid, one_by_one=one_by_one).run(pod("plain", 1, **ONE))
    made.rebuild()
    made.run()
    set_conditions(made, "high", condition("QuotaReserved"))
    ask(made, "high", 8)
    assert (has_room(made.run(), "high"), has_room(made, "mid"), made.node_of("plain")) == (True, False, None)
    assert not made.desk.snapshot().nominations


def test_the_line_holds_so_a_waiter_that_outranks_the_preemptor_goes_first(evicted):
    made = evicted()
    submit(made, "top", 1000, 8)
    ask(made, "top", 8)
    assert (has_room(made.run(), "top"), has_room(made, "mid")) == (True, False)


def test_no_more_is_kept_than_the_preemptor_needs(evicted):
    made = evicted(mid=2, high=6)
    assert has_room(made, "mid")
    ask(made, "high", 6)
    assert has_room(made.run(), "high")


@pytest.mark.parametrize("end", ["deleted", "admitted with no request"])
def test_the_room_is_given_back_when_the_preemptor_is(evicted, end):
    made = evicted()
    assert not has_room(made, "mid")
    if end == "deleted":
        made.api.delete(KUEUE_WORKLOADS, "high")
    else:
        set_conditions(made, "high", condition("QuotaReserved"), condition("Admitted"))
    assert has_room(made.run(), "mid")


def test_the_room_is_kept_while_the_victim_stops_and_then_only_briefly(evicted):
    made, began = evicted(mid=1, stopped=7, one_by_one=False, keep_room_for_preemptor=1), time.time()
    eventually(lambda: made.run() and time.time() > began + 1.2)
    assert not has_room(made, "mid")
    made.api.delete(PODS, "low-7")
    eventually(lambda: has_room(made.run(), "mid"))
