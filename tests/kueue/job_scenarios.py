"""Jobs and pod groups, from their first request to their end."""

import pytest
import redis

from berth_cli.sandbox.kubelet import RUN_SECONDS
from berth_cli.sandbox.objects import HOST
from tests.kueue.site import KUEUE, REQUEST, condition, gpu_pod
from tests.support.waiting import eventually

MOST_STATUS_WRITES = 400


def required(kind, labels):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": HOST}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def test_a_job_waits_whole_for_room_and_hands_it_on_when_it_completes(site):
    site.prepare(1)
    site.submit("first", 6)
    assert site.waits("first").startswith("4 of 6 pods fit")
    site.add_node(1)
    pods = site.runs("first", 6)
    site.submit("second", 8)
    site.waits("second")
    for name in pods:
        site.end(name)
    site.runs("second", 8)


@pytest.mark.parametrize("how", ["deleted", "suspended"])
def test_a_job_that_is_stopped_keeps_no_room(site, how):
    site.prepare(1)
    site.submit("first", 4)
    site.runs("first", 4)
    site.submit("second", 4)
    site.waits("second")
    workload = site.workload("first")["metadata"]["name"]
    site.run(
        "kubectl delete job/first"
        if how == "deleted"
        else f"""kubectl patch workload/{workload} --type=merge --patch='{{"spec": {{"active": false}}}}'"""
    )
    site.runs("second", 4)


def test_the_replacement_of_a_failed_pod_gets_its_room(site):
    site.prepare(2)
    site.submit("train", 8)
    failed = min(site.runs("train", 8))
    site.submit("waiter", 1)
    site.waits("waiter")
    site.end(failed, exit_code=1)
    eventually(lambda: failed not in site.running("train"))
    site.runs("train", 8)
    site.waits("waiter")


def test_the_replacement_of_a_pod_groups_failed_pod_gets_its_room(site):
    site.prepare(1)
    site.submit_group("group", [gpu_pod(name, 2) for name in ("a", "b")])
    site.runs("group", 2)
    site.submit("waiter", 1)
    site.waits("waiter")
    site.end("a", exit_code=1)
    eventually(lambda: condition(site.workload("group"), "WaitingForReplacementPods")["status"] == "True")
    site.submit_group("group", [gpu_pod("c", 2)], size=2)
    eventually(lambda: site.running("group").keys() == {"b", "c"})
    site.waits("waiter")


def test_a_pod_group_with_affinity_to_its_own_label_is_booked(site):
    site.prepare(2)
    own = {"app": "ring"}
    affinity = required("podAffinity", own)
    site.submit_group("ring", [gpu_pod(name, labels=own, affinity=affinity) for name in "abc"])
    assert len(set(site.runs("ring", 3).values())) == 1


def test_a_pod_group_waits_for_a_launcher_that_needs_no_gpu(site):
    site.prepare(1)
    site.submit_group("mpi", [gpu_pod("worker-0"), gpu_pod("worker-1"), gpu_pod("launcher", gpus=0, cpu=31)])
    assert "cpu" in site.waits("mpi")
    site.add_node(1)
    site.runs("mpi", 3)


def test_a_job_whose_pods_repel_each_other_by_job_name_waits_for_a_second_node(site):
    site.prepare(1)
    site.submit("apart", 2, gpu_pod(affinity=required("podAntiAffinity", {"job-name": "apart"})))
    assert site.waits("apart").startswith("1 of 2 pods fit")
    site.add_node(1)
    assert len(set(site.runs("apart", 2).values())) == 2


def test_a_pod_group_whose_pod_sets_are_merged_runs(site):
    site.prepare(1)
    site.configure(podSetMergePolicy="IdenticalWorkloadSchedulingRequirements")
    pods = [gpu_pod(name, 2, annotations={f"{KUEUE}/role-hash": name}) for name in ("leader", "worker")]
    site.submit_group("merged", pods)
    site.runs("merged", 2)
    assert [each["count"] for each in site.request("merged")["spec"]["podSets"]] == [2]


def test_a_booking_on_untainted_nodes_is_never_called_enforced(site):
    site.prepare(1, "job.yaml")
    site.runs("finetune", 2)
    eventually(lambda: condition(site.request("finetune"), "BookingExpired"))
    assert "enforced" not in str([site.request("finetune")["status"], site.check("finetune")])


@pytest.mark.parametrize("loses_redis", [False, True], ids=["redis_stays", "redis_is_emptied"])
def test_a_restart_of_berth_keeps_a_jobs_room_and_its_waiters(site, loses_redis):
    site.prepare(1)
    site.submit_group("group", [gpu_pod(name, 2) for name in ("a", "b")])
    site.runs("group", 2)
    site.submit("waiter", 2)
    site.waits("waiter")
    eventually(lambda: condition(site.request("group"), "BookingExpired"))

    site.berth.kill()
    if loses_redis:
        with redis.Redis.from_url(site.cluster.sandbox.redis_url) as client:
            client.flushall()
    site.end("a", exit_code=1)
    site.submit("later", 4)
    site.start_berth()

    site.waits("later")
    site.submit_group("group", [gpu_pod("c", 2)], size=2)
    eventually(lambda: site.running("group").keys() == {"b", "c"})
    for name in "bc":
        site.end(name)
    eventually(lambda: site.running("waiter") or site.running("later"))


def test_a_hundred_small_jobs_cost_few_status_writes(site):
    def writes():
        verbs = ("PUT", "PATCH", "APPLY")
        return sum(
            site.cluster.requests(verb, "provisioningrequests", subresource="status") for verb in verbs
        )

    site.prepare(2)
    before = writes()
    for index in range(100):
        site.submit(f"small-{index}", 1, gpu_pod(annotations={RUN_SECONDS: "1"}))
    for done in range(10, 101, 10):
        eventually(
            lambda done=done: len(site.cluster.list("Job", fieldSelector="status.successful=1")) >= done
        )
    eventually(lambda: not site.cluster.list(REQUEST))
    print(f"{(cost := writes() - before)} status writes")
    assert 100 <= cost < MOST_STATUS_WRITES


def test_a_waiting_job_is_not_told_of_a_booking_that_is_over(site):
    site.prepare(1)
    site.submit("holder", 4, gpu_pod(schedulingGates=[{"name": "example.com/later"}]))
    eventually(lambda: len(site.cluster.list("Pod")) == 4)
    site.submit("waiter", 1)
    assert "job-holder" in site.waits("waiter")
    for pod in site.cluster.list("Pod"):
        site.cluster.patch("Pod", pod["metadata"]["name"], {"spec": {"schedulingGates": None}})
    site.runs("holder", 4)
    eventually(lambda: "job-holder" not in site.waits("waiter"))
