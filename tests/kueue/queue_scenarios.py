"""What Kueue decides around a booking: topology, priorities and preemption, and retries."""

import pytest

from tests.kueue.site import KUEUE, RACK, REQUEST, condition, gpu_pod
from tests.support.waiting import eventually

ONE_RACK = {f"{KUEUE}/podset-required-topology": RACK}
QUICKLY = {"backoffBaseSeconds": 1, "backoffMaxSeconds": 1}


def rank(site, **values):
    for name, value in values.items():
        kind = {"apiVersion": f"{KUEUE}/v1beta2", "kind": "WorkloadPriorityClass"}
        site.cluster.create(kind | {"metadata": {"name": name}, "value": value})


def limit_gpus(site, quota):
    groups = site.cluster.get("ClusterQueue", "training")["spec"]["resourceGroups"]
    groups[0]["flavors"][0]["resources"][-1]["nominalQuota"] = quota
    site.cluster.patch("ClusterQueue", "training", {"spec": {"resourceGroups": groups}})


def requests_made(site):
    return site.cluster.requests("POST", "provisioningrequests", code="201")


@pytest.mark.parametrize("asks", [{}, ONE_RACK], ids=["anywhere", "one_rack"])
@pytest.mark.parametrize("passes_rack", [False, True], ids=["kueue_picks", "berth_names_the_rack"])
def test_topology_four_jobs_fill_four_nodes_though_kueue_picks_their_hosts(site, asks, passes_rack):
    site.prepare(4, "racks.yaml")
    if not passes_rack:
        site.cluster.patch("ProvisioningRequestConfig", "berth-racks", {"spec": {"podSetUpdates": None}})
    for name in "abcd":
        site.submit(name, 2, gpu_pod(gpus=2, annotations=asks), queue="racks")
    for name in "abcd":
        racks = site.racks(site.runs(name, 2).values())
        assert len(racks) == 1 or not asks


def test_topology_a_job_waits_for_one_rack_though_two_together_have_room(site):
    site.prepare(1, "racks.yaml")
    site.add_node(2)
    site.submit("wide", 2, gpu_pod(gpus=4, annotations=ONE_RACK), queue="racks")
    site.waits("wide")
    site.add_node(3)
    assert site.racks(site.runs("wide", 2).values()) == {"rack-1"}


def test_topology_a_pod_group_is_booked_in_one_rack(site):
    site.prepare(1, "racks.yaml")
    site.add_node(2)
    site.submit_group("wide", [gpu_pod(name, 4, annotations=ONE_RACK) for name in "ab"], queue="racks")
    site.waits("wide")
    site.add_node(3)
    assert site.racks(site.runs("wide", 2).values()) == {"rack-1"}


def test_priority_of_the_workload_decides_who_gets_freed_room(site):
    site.prepare(1)
    rank(site, high=1000)
    site.submit("first", 1, gpu_pod(gpus=4))
    [pod] = site.runs("first", 1)
    for name, priority in (("older", None), ("urgent", "high")):
        site.submit(name, 4, priority=priority)
        site.waits(name)
    site.end(pod)
    site.runs("urgent", 4)
    site.waits("older")


def test_preemption_gives_the_victims_room_to_the_preemptor_and_not_to_a_waiter(site):
    site.prepare(2)
    rank(site, low=10, mid=100, high=1000)
    limit_gpus(site, 16)
    site.submit("low", 8, priority="low")
    site.runs("low", 8)
    site.submit("mid", 8, priority="mid")
    site.waits("mid")
    site.submit("high", 8, priority="high")
    site.runs("high", 8)
    assert condition(site.workload("low"), "Evicted")["reason"] == "Preempted"
    site.waits("mid")


def test_retries_a_job_with_its_own_deadline_makes_one_request(site):
    site.prepare(1)
    before = requests_made(site)
    site.submit("patient", 8, ValidUntilSeconds="600")
    site.waits("patient")
    site.add_node(1)
    site.runs("patient", 8)
    assert requests_made(site) - before == 1


def test_retries_a_deadline_gives_the_quota_back_and_a_later_attempt_runs(site):
    site.prepare(1)
    site.configure(retryStrategy=QUICKLY)
    site.submit("hasty", 8, ValidUntilSeconds="2")
    eventually(lambda: site.check("hasty")["retryCount"] >= 1)
    site.add_node(1)
    site.runs("hasty", 8)
    assert not site.request("hasty")["metadata"]["name"].endswith("-1")


def test_retries_no_retry_outlasts_four_misses_with_the_examples_limit(site):
    site.prepare(1)
    site.configure(retryStrategy=QUICKLY)
    site.submit("eager", 8, noRetry="true")
    eventually(lambda: site.check("eager")["retryCount"] > 4)
    site.add_node(1)
    site.runs("eager", 8)


def test_retries_no_retry_is_deactivated_after_four_misses_with_kueues_default_limit(site):
    site.prepare(1)
    site.configure(retryStrategy=QUICKLY | {"backoffLimitCount": None})
    before = requests_made(site)
    site.submit("eager", 8, noRetry="true")
    eventually(lambda: not site.workload("eager")["spec"]["active"] and not site.cluster.list(REQUEST))
    assert requests_made(site) - before == 4
