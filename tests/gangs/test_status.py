"""The status of PodGroups."""

import time

import pytest

from berth.model.base import timestamp
from berth.model.kinds import FAILED_PODS, UNSERVED, VOLCANO_GROUPS
from tests.gangs.objects import COSCHEDULING, GPU, VOLCANO, gpu_node, grouped, install_pod_groups, pod_group
from tests.requests.helpers import QUICK_REBUILD
from tests.support.waiting import eventually

AS_VOLCANO = {"scheduler_names": ("berth", "volcano")}


def pods(version, *names, scheduler="berth", **spec):
    made = [grouped(version, name, "g") for name in names]
    return [each | {"spec": each["spec"] | {"schedulerName": scheduler, **spec}} for each in made]


def brief(office, version):
    status = office.status(version, "g")
    return tuple(status.get(field) for field in ("phase", "running", "succeeded", "failed"))


def conditions(office):
    return [
        (each["type"], each["reason"], each["message"]) for each in office.status(VOLCANO, "g")["conditions"]
    ]


@pytest.mark.parametrize(
    ("version", "phases"),
    [
        (COSCHEDULING, ["Pending", "Scheduling", "Running", "Failed", "Running", "Running", "Finished"]),
        (VOLCANO, ["Inqueue", "Running", "Running", "Unknown", "Running", "Running", "Completed"]),
    ],
)
def test_the_status_follows_a_job_to_its_end(office, version, phases):
    office, (p, q, r) = office(gpu_node("a"), pod_group(version, "g", 2), **AS_VOLCANO), pods(version, *"pqr")
    steps = [
        (lambda: office.run(p), (0, 0, 0)),
        (lambda: office.run(q), (0, 0, 0)),
        (lambda: office.set_phase("Running", "p", "q"), (2, 0, 0)),
        (lambda: office.set_phase("Failed", "q"), (1, 0, 1)),
        (lambda: office.run(r).set_phase("Running", "r"), (2, 0, 1)),
        (lambda: office.succeed("p"), (1, 1, 1)),
        (lambda: office.succeed("r"), (0, 2, 1)),
    ]
    for (step, counts), phase in zip(steps, phases, strict=True):
        step()
        assert brief(office, version) == (phase, *counts)


def test_a_volcano_group_says_why_it_waits_and_keeps_others_conditions(office):
    foreign = {"type": "Audited", "status": "True", "reason": "Yes", "message": ""}
    office = office(gpu_node("a", 1), pod_group(VOLCANO, "g", 2) | {"status": {"conditions": [foreign]}})
    office.run(*pods(VOLCANO, "p")).tell()
    assert conditions(office)[1:] == [("Unschedulable", "NotEnoughTasks", 'gang "g": 1 of 2 pods exist')]
    office.run(*pods(VOLCANO, "q")).tell()
    told = f'gang "g": 1 of 2 fit; 1 needs {GPU}'
    assert conditions(office)[1:] == [("Unschedulable", "NotEnoughResources", told)]
    office.run(gpu_node("b"))
    assert [each[0] for each in conditions(office)] == ["Audited", "Scheduled"]


@pytest.mark.parametrize(
    ("version", "settings", "phase"),
    [(VOLCANO, AS_VOLCANO, "Inqueue"), (VOLCANO, {}, None), (COSCHEDULING, AS_VOLCANO, None)],
)
def test_a_group_with_no_pod_is_admitted_only_under_the_name_volcano(office, version, settings, phase):
    assert office(**settings).run(pod_group(version, "g", 2)).status(version, "g").get("phase") == phase


def test_admission_does_not_wait_for_the_other_statuses(office):
    office = office(**AS_VOLCANO).run(pod_group(VOLCANO, "g", 2))
    assert office.api.objects[VOLCANO_GROUPS.name, "g"]["status"]["phase"] == "Inqueue"


@pytest.mark.parametrize("version", [COSCHEDULING, VOLCANO])
@pytest.mark.parametrize("spec", [{}, {"nodeName": "a"}])
def test_a_group_of_another_schedulers_pods_is_left_alone(office, version, spec):
    office = office(gpu_node("a"), **AS_VOLCANO)
    office.run(pod_group(version, "g", 2), *pods(version, "p", "q", scheduler="other", **spec))
    assert office.status(version, "g") == {}
    assert office.succeed("p", "q").status(version, "g") == {}


def test_a_burst_costs_one_write_and_a_rebuild_none(office):
    office = office(gpu_node("a", 8), pod_group(COSCHEDULING, "g", 8))
    for each in pods(COSCHEDULING, *"pqrstuvw"):
        office.run(each)
    office.set_phase("Running", *"pqrstuvw")
    assert (brief(office, COSCHEDULING), office.group_writes) == (("Running", 8, 0, 0), 1)
    office.rebuild()
    assert (brief(office.run(), COSCHEDULING), office.group_writes) == (("Running", 8, 0, 0), 1)


def test_the_pods_of_an_earlier_group_of_the_name_do_not_count(office):
    (old,) = pods(VOLCANO, "old")
    old["metadata"]["creationTimestamp"] = timestamp(time.time() - 60)
    office = office(gpu_node("a"), old, **AS_VOLCANO).succeed("old").run(pod_group(VOLCANO, "g", 1))
    assert brief(office, VOLCANO) == ("Inqueue", 0, 0, 0)


@pytest.mark.parametrize("is_seen_going", [True, False])
def test_nothing_stays_in_redis(office, is_seen_going):
    office = office(pod_group(VOLCANO, "g", 2)).run(*pods(VOLCANO, "p")).tell()
    office.api.delete(VOLCANO_GROUPS, "g")
    if not is_seen_going:
        office.api.events[VOLCANO_GROUPS].clear()
        office.desk.list(VOLCANO_GROUPS)
    office.delete("p")
    assert office.desk.store.redis.keys(office.desk.store.key("podgroup*")) == []


def test_shadow_mode_writes_nothing(office):
    office = office(gpu_node("a"), shadow=True, **AS_VOLCANO).run(pod_group(VOLCANO, "g", 1))
    assert office.run(*pods(VOLCANO, "p", nodeName="a")).status(VOLCANO, "g") == {}


@pytest.mark.parametrize("volcano_has_subresource", [False, True])
def test_both_kinds_on_a_real_api_server(cluster, berth, kubelet, volcano_has_subresource):
    versions = {COSCHEDULING: True, VOLCANO: volcano_has_subresource}
    paths = {version: f"/apis/{version}/namespaces/default/podgroups" for version in versions}

    def statuses():
        found = (cluster.call("GET", f"{path}/g").get("status", {}) for path in paths.values())
        return [(each.get("phase"), each.get("running")) for each in found]

    for version, has_subresource in versions.items():
        install_pod_groups(cluster, version, has_subresource=has_subresource)
        cluster.call("POST", paths[version], pod_group(version, "g", 2))
    cluster.create(gpu_node("a"))
    berth.start(**AS_VOLCANO, **QUICK_REBUILD)
    eventually(lambda: statuses() == [(None, None), ("Inqueue", 0)])
    if volcano_has_subresource:
        return

    cluster.create_all([*pods(COSCHEDULING, "p", "q"), *pods(VOLCANO, "r", "s", scheduler="volcano")])
    for name in eventually(lambda: len(found := cluster.placements()) == 4 and found):
        cluster.patch_status("Pod", name, {"phase": "Running"})
    eventually(lambda: statuses() == [("Running", 2)] * 2)
    berth.host.store().redis.flushall()
    kubelet.end("p", phase="Failed")
    for name in "rs":
        cluster.delete("Pod", name)
    eventually(lambda: statuses() == [("Failed", 1), ("Inqueue", 0)])


def test_failed_pods_are_listed_only_once_the_cluster_has_pod_groups(cluster, berth, kubelet):
    path = f"/apis/{COSCHEDULING}/namespaces/default/podgroups"
    cluster.create(gpu_node("a"))
    berth.start()
    eventually(lambda: FAILED_PODS.name in berth.snapshot().objects(UNSERVED))

    install_pod_groups(cluster, COSCHEDULING)
    cluster.call("POST", path, pod_group(COSCHEDULING, "g", 1))
    cluster.create_all(pods(COSCHEDULING, "p", nodeName="a"))
    kubelet.end("p", phase="Failed")
    eventually(lambda: cluster.call("GET", f"{path}/g").get("status", {}).get("failed") == 1)
