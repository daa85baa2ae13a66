"""Groups with a minimum of 1, whose `minResources` state their real size."""

import time

import pytest

from berth.model.base import timestamp
from berth.model.kinds import POD_GROUPS
from berth.placement.gangs.gang import gang_of
from berth.placement.placer import Placer
from berth.policy.gangs.planning import plan
from state import gangs, queue
from state.queue import GANG_QUEUE
from tests.gangs.objects import COSCHEDULING, GPU, gpu_node, gpu_pod, grouped, pod_group


def app(name, gpus, **others):
    group = pod_group(COSCHEDULING, name, 1, minResources={GPU: str(gpus), **others})
    return group, grouped(COSCHEDULING, f"{name}-driver", name)


def executors(name, count):
    return [grouped(COSCHEDULING, f"{name}-{number}", name) for number in range(count)]


def test_the_first_pod_starts_only_if_that_much_is_free_on_nodes_that_take_pods(office):
    cordoned = gpu_node("cordoned") | {"spec": {"unschedulable": True}}
    office = office(gpu_node("a"), cordoned).run(*app("x", 6))
    assert office.told("x-driver") == f'gang "x": its minResources ask for 6 {GPU}, and the nodes have 4 free'
    assert office.gpus() == 0
    assert office.run(gpu_node("b", 2)).bound().keys() == {"x-driver"}


def test_what_a_group_is_still_owed_is_not_free_for_another_even_after_a_rebuild(office):
    office = office(gpu_node("a", 8)).run(*app("x", 5)).run(*app("y", 4))
    assert office.told("y-driver").endswith("have 7 free, less 4 owed to groups that have begun")
    office.rebuild()
    assert office.run().bound("y") == {}
    assert len(office.run(*executors("x", 4), *app("z", 3)).bound()) == 6
    assert office.bound("y") == {}


@pytest.mark.parametrize("end", ["its pod goes", "its group goes", "its group shrinks"])
def test_the_next_group_starts_as_soon_as_less_is_owed(office, end):
    office = office(gpu_node("a", 8)).run(*app("x", 5)).run(*app("y", 4))
    assert office.bound("y") == {}
    if end == "its pod goes":
        office.delete("x-driver")
    elif end == "its group goes":
        office.api.delete(POD_GROUPS, "x")
    else:
        office.api.put(app("x", 4)[0])
    assert office.run().bound("y")


def test_of_two_groups_in_one_batch_only_one_starts(office):
    assert len(office(gpu_node("a", 8)).run(*app("x", 5), *app("y", 5)).bound()) == 1


def test_of_two_workers_that_decide_on_one_snapshot_only_one_commits(office):
    office = office(gpu_node("a"), gpu_node("b"), *app("x", 5), *app("y", 5))
    store, snapshot, decided = office.desk.store, office.desk.snapshot(), []
    for batch in [queue.take(store, GANG_QUEUE, 1, 600) for _ in range(2)]:
        key = batch.items[0].id
        gang = gang_of(snapshot, key, gangs.read_waiting(store, [key])[key].pods)
        with snapshot.what_if():
            decided.append((batch.owner, {key: plan(Placer(snapshot), gang)}))
    assert [len(gangs.commit(store, owner, snapshot.position, change)) for owner, change in decided] == [1, 0]


def test_small_pods_cannot_starve_it(office):
    office = office(gpu_node("a"), gpu_node("b")).run(*(gpu_pod(f"old-{number}") for number in range(8)))
    group, driver = app("x", 6)
    driver["metadata"]["creationTimestamp"] = timestamp(time.time() - 310)
    office.run(group, driver)
    for number in range(8):
        office.run(gpu_pod(f"new-{number}")).delete(f"old-{number}")
        if office.bound("x"):
            break
    assert office.bound("x")


def test_the_names_that_volcano_adds_for_quotas_ask_for_nothing(office):
    others = {"count/pods": "3", "pods": "3", "limits.cpu": "999", f"requests.{GPU}": "3", "memory": "0"}
    assert office(gpu_node("a")).run(*app("x", 3, **others)).bound("x")


def test_a_quantity_that_is_none_is_named(office):
    assert "'lots' is not a quantity" in office(gpu_node("a")).run(*app("x", "lots")).told("x-driver")


@pytest.mark.parametrize(("gpus", "nominations"), [(8, 1), (9, 0)])
def test_it_preempts_only_if_all_of_it_would_then_be_free(office, gpus, nominations):
    group, driver = app("x", gpus)
    driver["spec"]["priority"] = 9
    office = office(gpu_node("a"), gpu_node("b"), gpu_pod("low", 4, node="a")).run(group, driver).wake_gangs()
    assert (office.bound("x"), len(office.desk.snapshot().nominations)) == ({}, nominations)
    assert bool(office.delete("low").bound("x")) == bool(nominations)
