"""Gangs are partly bound when the ledger is lost. It had room for them all, so all must get it."""

from itertools import permutations

import pytest

from berth.model.kinds import JOBS, PODS
from berth_cli.sandbox.objects import HOST, job, pod
from state import queue
from state.fence import admit
from state.queue import GANG_QUEUE
from state.status import read_status
from tests.gangs.objects import GPU, gang, gpu_node, gpu_pod, owned


def partly_bound(name, size, gpus, **options):
    first, *rest = gang(name, size, gpus, **options)
    first["spec"]["nodeName"] = "first"
    return [first, *rest]


def rebuilt(office, *manifests, **settings):
    office = office(gpu_node("first", 0), *manifests, **settings)
    office.deliver()
    return office


@pytest.mark.parametrize("names", list(permutations("xyz")), ids="".join)
def test_small_members_leave_the_nodes_that_large_ones_need(office, names):
    gangs = (partly_bound(name, *sizes) for name, sizes in zip(names, [(3, 1), (2, 3), (2, 4)], strict=True))
    nodes = gpu_node("a", 4), gpu_node("b", 3), gpu_node("c", 2)
    assert len(rebuilt(office, *nodes, *(each for pods in gangs for each in pods)).run().bound()) == 7


def test_berth_is_not_ready_until_they_are_decided(office):
    office = office(gpu_node("first", 0), gpu_node("a", 1), *partly_bound("g", 2, 1))
    admit(office.desk.store, office.desk.store.now() + 600)
    (cause,) = read_status(office.desk.store).waiting_for()
    assert "running gangs" in cause
    assert read_status(office.run().desk.store).waiting_for() == []


@pytest.mark.parametrize("pinned", "xy")
def test_room_is_left_for_a_gang_that_another_worker_has_taken(office, pinned):
    options = {name: {"nodeSelector": {HOST: "a"}} if name == pinned else {} for name in "xy"}
    pods = [
        each for name in "xy" for each in partly_bound(name, 2, 2 if name == pinned else 1, **options[name])
    ]
    office = rebuilt(office, gpu_node("a", 2), gpu_node("b", 1), *pods)
    store = office.desk.store
    assert queue.take(store, GANG_QUEUE, 1, lease=600).items
    assert len(office.run().desk.snapshot().holds) == 3
    taken = store.key("queue:gangs:taken")
    store.redis.zadd(taken, dict.fromkeys(store.redis.zrange(taken, 0, -1), 0))
    assert len(office.run().bound()) == 4


@pytest.mark.parametrize("names", ["xy", "yx"])
def test_a_pod_that_waits_comes_before_a_replacement_that_does_not_exist(office, names):
    complete, incomplete = (partly_bound(name, 2, 1) for name in names)
    assert len(rebuilt(office, gpu_node("a", 1), *complete, incomplete[0]).run().bound()) == 3


@pytest.mark.parametrize("names", ["xyz", "zyx"])
def test_a_gang_that_fits_nowhere_does_not_keep_the_others_from_sharing(office, names):
    pods = [each for name, gpus in zip(names, (1, 2, 9), strict=True) for each in partly_bound(name, 2, gpus)]
    assert len(rebuilt(office, gpu_node("a", 2), gpu_node("b", 1), *pods).run().bound()) == 5


def test_room_that_a_finished_jobs_record_still_lists_goes_to_the_gang_that_had_it(office):
    office = office(gpu_node("first", 0), gpu_node("a", 1), job("train", pod("")))
    office.ask("r", 1, "100m", template={"resources": {GPU: 1}})
    assert office.run().run(owned(gpu_pod("train-0", consumes="r"), "train")).bound() == {"train-0": "a"}
    office.api.delete(JOBS, "train")
    office.api.delete(PODS, "train-0")
    for each in (*partly_bound("g", 2, 1), gpu_pod("rival", priority=5, preemptionPolicy="Never")):
        office.api.put(each)
    office.rebuild()
    assert office.run().bound().keys() == {"g-0", "g-1"}


def test_a_preemptors_nomination_does_not_come_before_the_rest_of_a_gang(office):
    nominee = gpu_pod("nominee") | {"status": {"nominatedNodeName": "a"}}
    office = rebuilt(office, gpu_node("a", 1), nominee, *partly_bound("g", 2, 1), keep_room_for=0)
    assert office.run().bound().keys() == {"g-0", "g-1"}
