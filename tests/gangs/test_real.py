"""Gangs on a real API server, with the real Job controller, and with two replicas."""

from collections import Counter

import pytest

from berth_cli.sandbox.objects import job
from tests.gangs.objects import (
    COSCHEDULING,
    VOLCANO,
    gang,
    gpu_node,
    gpu_pod,
    grouped,
    install_pod_groups,
    pod_group,
)
from tests.requests.helpers import QUICK_REBUILD
from tests.support.waiting import eventually


def message(cluster, name):
    return cluster.condition("Pod", name, "PodScheduled").get("message")


def test_a_group_is_an_ordinary_pod_without_its_crd_and_a_gang_as_soon_as_that_is_installed(cluster, berth):
    versions = {"x": COSCHEDULING, "y": VOLCANO}
    cluster.create(gpu_node("a", 8))
    berth.start()
    cluster.create_all(grouped(version, f"{name}-early", "early") for name, version in versions.items())
    eventually(lambda: len(cluster.placements()) == 2)

    for name, version in versions.items():
        install_pod_groups(cluster, version)
        cluster.create(grouped(version, f"{name}-0", "g"))
    for name, version in versions.items():
        eventually(lambda name=name: message(cluster, f"{name}-0") == 'gang "g": its PodGroup does not exist')
        cluster.call("POST", f"/apis/{version}/namespaces/default/podgroups", pod_group(version, "g", 2))
    eventually(
        lambda: {message(cluster, f"{name}-0") for name in versions} == {'gang "g": 1 of 2 pods exist'}
    )
    cluster.create_all(grouped(version, f"{name}-1", "g") for name, version in versions.items())
    eventually(lambda: len(cluster.placements()) == 6)


@pytest.mark.usefixtures("job_controller")
def test_a_job_starts_whole_and_its_last_smaller_wave_runs_even_after_a_loss_of_redis(
    cluster, berth, kubelet
):
    cluster.create(gpu_node("a", 2))
    berth.start(**QUICK_REBUILD)
    template = gpu_pod("", annotations={"berth/gang-size": "3"})
    cluster.create(job("train", template, 3, completions=4))

    def told():
        return Counter(message(cluster, each["metadata"]["name"]) for each in cluster.list("Pod"))

    eventually(lambda: told() == {'gang "train": 2 of 3 fit; 1 needs nvidia.com/gpu': 3})
    cluster.create(gpu_node("b", 1))
    wave = eventually(lambda: len(found := cluster.placements()) == 3 and found)
    with berth.holding("gangs", "pods"):
        for name in wave:
            kubelet.end(name)
        eventually(lambda: len(cluster.list("Pod")) == 4 and not berth.snapshot().holds)
        berth.host.store().redis.flushall()
    eventually(lambda: len(cluster.placements()) == 4)


@pytest.mark.usefixtures("kubelet")
def test_a_deployment_rolls_if_its_gang_has_a_name_and_otherwise_says_why_not(cluster, berth, controllers):
    def deployment(name, annotations):
        model = gpu_pod("", labels={"app": name}, annotations={"berth/gang-size": "4"} | annotations)
        template = {"metadata": model["metadata"], "spec": model["spec"]}
        spec = {"replicas": 4, "selector": {"matchLabels": {"app": name}}, "template": template}
        metadata = {"name": name, "namespace": "default"}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}

    def updated(name):
        return [each["metadata"]["name"] for each in cluster.list("Pod", labelSelector=f"app={name},new")]

    def told(name):
        return [(message(cluster, each) or "").partition(": ")[2] for each in updated(name)]

    controllers("deployment", "replicaset")
    cluster.create_all([gpu_node("a", 12), deployment("named", {"berth/gang": "g"}), deployment("plain", {})])
    berth.start()
    eventually(lambda: len(cluster.placements()) == 8)
    for name in ("named", "plain"):
        cluster.patch("Deployment", name, {"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}})
    eventually(lambda: len(cluster.placements().keys() & updated("named")) == 4)
    eventually(lambda: told("plain") == ["2 of 4 pods exist; its ReplicaSet runs only 2 at once"] * 2)


def test_gangs_that_race_on_two_replicas_all_start_whole_in_turn(cluster, replicas):
    sizes = {f"g{number}": (3, 5, 8, 13)[number % 4] for number in range(16)}
    cluster.create_all(gpu_node(f"n{number}") for number in range(8))
    for replica in [replicas.start(workers=2, batch_size=2) for _ in range(2)]:
        replica.wait_ready()
    members = [each for name, size in sizes.items() for each in gang(name, size)]
    cluster.create_all(sorted(members, key=lambda each: int(each["metadata"]["name"].rpartition("-")[2])))

    def at_rest():
        placements = cluster.placements()
        assert max(Counter(placements.values()).values(), default=0) <= 4
        running = Counter(name.partition("-")[0] for name in placements)
        is_whole = all(sizes[name] == count for name, count in running.items())
        is_full = all(size > 32 - len(placements) for name, size in sizes.items() if name not in running)
        return is_whole and is_full and placements

    while sizes:
        for name in eventually(at_rest):
            cluster.delete("Pod", name)
            sizes.pop(name.partition("-")[0], None)


def test_a_gang_that_redis_loses_between_two_bindings_is_bound_before_a_higher_priority(cluster, berth):
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}}
    cluster.create_all([gpu_node("a", 3), urgent | {"value": 9, "preemptionPolicy": "Never"}])
    berth.start(**QUICK_REBUILD)
    with berth.holding("pods"):
        cluster.create_all(gang("g", 3))
        eventually(lambda: len(berth.snapshot().holds) == 3)
        cluster.bind("g-0", "a")
        cluster.create(gpu_pod("rival", priorityClassName="urgent"))
        berth.host.store().redis.flushall()
    eventually(lambda: message(cluster, "rival") and len(cluster.placements()) == 3)
    assert cluster.placements().keys() == {"g-0", "g-1", "g-2"}
