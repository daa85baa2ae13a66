"""Faults that users of other gang schedulers have reported.

`test_placement.py` has the deadlock of two gangs, and `test_real.py` that of many on two replicas.
"""

import pytest

from berth_cli.sandbox.objects import job
from tests.gangs.objects import (
    COSCHEDULING,
    REQUIRED,
    gang,
    gpu_node,
    gpu_pod,
    grouped,
    member,
    pod_group,
)
from tests.gangs.test_placement import aged, rack_nodes
from tests.gangs.test_real import message
from tests.support.waiting import eventually


def test_a_large_gang_is_not_starved_by_a_stream_of_small_gangs(office):
    office = office(gpu_node("a"), gpu_node("b"))
    office.run(*(each for number in range(4) for each in gang(f"old{number}", 2)))
    office.run(*aged(office.settings.keep_room_after + 10, *gang("large", 8)))
    for number in range(4):
        office.run(*gang(f"new{number}", 2)).delete(f"old{number}-0", f"old{number}-1")
        assert office.bound("new") == {}
    assert len(office.bound("large")) == 8
    assert len(office.delete(*office.bound("large")).bound("new")) == 8


def test_room_that_a_starving_gang_cannot_use_is_backfilled(office):
    office = office(gpu_node("a", 4), gpu_node("small", 1), gpu_pod("filler", node="a"))
    office.run(*aged(office.settings.keep_room_after + 10, *gang("large", 2, 2)), gpu_pod("p"), gpu_pod("q"))
    assert office.bound() == {"filler": "a", "p": "small"}
    assert office.delete("filler").bound().keys() == {"large-0", "large-1", "p"}


@pytest.mark.usefixtures("job_controller")
def test_a_job_replaces_its_failed_member_while_an_older_pod_wants_the_room(cluster, berth, kubelet):
    cluster.create_all(
        [gpu_node("a", 2), gpu_node("b", 1), gpu_pod("waiter", schedulingGates=[{"name": "wait"}])]
    )
    berth.start()
    cluster.create(job("train", gpu_pod("", annotations={"berth/gang-size": "3"}), 3))
    before = eventually(lambda: len(found := cluster.placements()) == 3 and found)
    eventually(lambda: len(cluster.list("Pod", fieldSelector="status.phase=Running")) == 3)
    cluster.patch("Pod", "waiter", {"spec": {"schedulingGates": None}})
    eventually(lambda: "Insufficient nvidia.com/gpu" in (message(cluster, "waiter") or ""))

    failed = min(before)
    # The Job controller's backoff counts from the container's end, so an old date spares the test 10 s.
    ended = {"terminated": {"exitCode": 1, "finishedAt": "2020-01-01T00:00:00Z"}}
    container = {"name": "main", "image": "pause", "imageID": "", "ready": False, "restartCount": 0}
    cluster.patch_status(
        "Pod", failed, {"phase": "Failed", "containerStatuses": [container | {"state": ended}]}
    )
    (new,) = eventually(lambda: cluster.placements().keys() - before.keys())
    assert new.startswith("train-")
    assert cluster.node_of(new) == before[failed]
    assert not cluster.node_of("waiter")

    kubelet.end(new)
    eventually(lambda: cluster.node_of("waiter") == before[failed])


def test_the_replaced_member_of_a_pod_group_does_not_wait_for_a_whole_new_gang(office):
    pods = [grouped(COSCHEDULING, name, "g") for name in "pqr"]
    office = (
        office(gpu_node("a", 3), pod_group(COSCHEDULING, "g", 3), replacement_wait=0).run(*pods).delete("p")
    )
    assert office.run(grouped(COSCHEDULING, "new", "g")).bound().keys() == {"q", "r", "new"}


def test_a_head_does_not_start_without_its_workers(office):
    workers = [grouped(COSCHEDULING, f"worker-{number}", "ray", 2) for number in range(3)]
    office = office(gpu_node("a"), pod_group(COSCHEDULING, "ray", 4)).run(
        grouped(COSCHEDULING, "head", "ray", 0)
    )
    assert office.bound() == office.run(*workers).bound() == {}
    assert office.told("head") == 'gang "ray": 3 of 4 fit; 1 needs nvidia.com/gpu'
    assert len(office.run(gpu_node("b")).bound()) == 4


@pytest.mark.parametrize(
    ("pods", "reason"),
    [
        (gang("g", 3, pods=[0, 1]), "2 of 3 pods exist"),
        (gang("g", 5), "4 of 5 fit; 1 needs nvidia.com/gpu"),
        (gang("g", 3, annotations=REQUIRED), "room in the same example.com/rack"),
        (gang("g", 2, nodeSelector={"pool": "none"}), "didn't match Pod's node affinity/selector"),
        ([member("p", "g", 2), member("q", "g", 2, cpu=100)], "1 of 2 fit; 1 needs cpu"),
        ([member("p", "g", 2), member("q", "g", 3)], "disagree on berth/gang-size: 2, 3"),
        ([grouped(COSCHEDULING, name, "g") for name in "pq"], "its PodGroup does not exist"),
    ],
)
def test_every_waiting_member_says_what_its_gang_lacks(office, pods, reason):
    office = office(*rack_nodes(a=1, b=1)).run(*pods)
    (told,) = {office.told(each["metadata"]["name"]) for each in pods}
    assert told.startswith('gang "g": ')
    assert reason in told
