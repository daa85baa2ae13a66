"""The three ways to ask, and what can be wrong with each."""

import pytest

from berth.model.gangs.membership import GangName, cut_membership
from berth.model.kinds import POD_GROUPS, PODS
from tests.gangs.objects import (
    COSCHEDULING,
    VOLCANO,
    gang,
    gpu_node,
    gpu_pod,
    grouped,
    member,
    owned,
    pod_group,
)


def of_job(name, job, size="2", uid=None):
    return owned(gpu_pod(name, annotations={"berth/gang-size": size}), job, uid)


def test_the_pods_of_one_controller_are_one_gang(office):
    office = office(gpu_node("a")).run(
        of_job("x-0", "x"), of_job("y-0", "y"), of_job("x-old", "x", uid="earlier")
    )
    assert office.bound() == {}
    assert office.run(of_job("x-1", "x")).bound().keys() == {"x-0", "x-1"}


def test_a_name_joins_pods_of_several_controllers_in_one_namespace(office):
    office = office(gpu_node("a")).run(
        owned(member("head", "g", 2), "x"), member("other", "g", 2, namespace="team")
    )
    assert office.gpus() == 0
    unsized = gpu_pod("worker", annotations={"berth/gang": "g"})
    assert office.run(owned(unsized, "y")).bound().keys() == {"head", "worker"}


@pytest.mark.parametrize("version", [COSCHEDULING, VOLCANO])
def test_a_pod_group_may_come_after_its_pods_and_change(office, version):
    office = office(gpu_node("a")).run(*(grouped(version, f"p{number}", "g") for number in range(2)))
    assert office.told("p0") == 'gang "g": its PodGroup does not exist'
    assert office.run(pod_group(version, "g", 3)).told("p1") == 'gang "g": 2 of 3 pods exist'
    assert office.gpus() == 0
    assert len(office.run(pod_group(version, "g", 2)).bound()) == 2


def test_a_lower_minimum_wakes_a_gang_that_waits_behind_its_like(office):
    groups = [pod_group(COSCHEDULING, name, 5) for name in "xy"]
    pods = [grouped(COSCHEDULING, f"{name}{number}", name) for name in "xy" for number in range(5)]
    office = office(gpu_node("a"), *groups).run(*pods)
    assert office.bound() == {}
    assert len(office.run(pod_group(COSCHEDULING, "y", 4)).bound("y")) == 4


def test_each_role_has_its_minimum(office):
    workers = [grouped(VOLCANO, f"w{number}", "g", role="worker") for number in range(4)]
    office = office(gpu_node("a", 3), pod_group(VOLCANO, "g", 3, minTaskMember={"ps": 1, "worker": 2})).run(
        *workers
    )
    assert office.told("w0") == 'gang "g": 2 of 3 pods exist; 1 more of "ps" must come'
    assert office.run(grouped(VOLCANO, "ps", "g", role="ps")).bound().keys() == {"ps", "w0", "w1"}


def test_roles_that_exceed_the_minimum_do_not_count_as_in_volcano(office):
    group = pod_group(VOLCANO, "g", 2, minTaskMember={"ps": 1, "worker": 2})
    office = office(gpu_node("a"), group).run(*(grouped(VOLCANO, name, "g", role="worker") for name in "pq"))
    assert len(office.bound()) == 2


@pytest.mark.parametrize("minimum", [0, 1])
def test_a_minimum_of_one_asks_for_nothing(office, minimum):
    office = office(gpu_node("a", 1), pod_group(COSCHEDULING, "g", minimum))
    office.run(*(grouped(COSCHEDULING, name, "g") for name in "pq"))
    assert office.bound() == {"p": "a"}
    assert "Insufficient nvidia.com/gpu" in office.told("q")


def test_the_pods_of_a_deleted_group_wait_for_it(office):
    office = office(gpu_node("a"), pod_group(COSCHEDULING, "g", 2)).run(grouped(COSCHEDULING, "p", "g"))
    office.api.delete(POD_GROUPS, "g")
    assert office.run().told("p") == 'gang "g": its PodGroup does not exist'


@pytest.mark.parametrize("blank", ["", " "])
def test_a_blank_name_asks_for_nothing(office, blank):
    unnamed = {"annotations": {"berth/gang": blank}}
    in_group = gpu_pod("p", labels={"scheduling.x-k8s.io/pod-group": "g"}, **unnamed)
    office = office(gpu_node("a"), pod_group(COSCHEDULING, "g", 2)).run(in_group, gpu_pod("plain", **unnamed))
    assert (office.bound().keys(), office.told("p")) == ({"plain"}, 'gang "g": 1 of 2 pods exist')


def test_a_size_can_be_corrected_in_place(office):
    office = office(gpu_node("a")).run(*gang("g", "two", pods=[0, 1]))
    for raw in office.api.all(PODS):
        office.api.put(
            raw | {"metadata": raw["metadata"] | member(raw["metadata"]["name"], "g", 2)["metadata"]}
        )
    assert len(office.run().bound()) == 2


@pytest.mark.parametrize(
    ("kind", "spec", "hint"),
    [
        ("Job", {"parallelism": 1, "completions": 9}, "; its Job runs only 1 at once"),
        ("Job", {"parallelism": 3, "completions": 3}, ""),
        ("ReplicaSet", {"replicas": 2}, "; its ReplicaSet runs only 2 at once"),
        ("ReplicaSet", {"replicas": 3}, ""),
        (
            "StatefulSet",
            {"replicas": 3},
            "; a StatefulSet creates the others only with podManagementPolicy: Parallel",
        ),
    ],
)
def test_a_gang_that_its_controller_will_not_complete_says_so(office, kind, spec, hint):
    version = "batch/v1" if kind == "Job" else "apps/v1"
    metadata = {"name": "x", "namespace": "default"}
    office = office(gpu_node("a"), {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
    office.run(owned(gpu_pod("p", annotations={"berth/gang-size": "3"}), "x", None, kind, version))
    assert office.told("p") == f'gang "x": 1 of 3 pods exist{hint}'


@pytest.mark.parametrize("size", [" 2", "2\n", "+2", "002"])
def test_a_size_may_be_typed_loosely(office, size):
    assert len(office(gpu_node("a")).run(of_job("p", "x", size), of_job("q", "x")).bound()) == 2


_NOT_A_NUMBER = ["", "0", "-2", "2.0", "two", "1e3", "２", "2 2", "{size}"]  # noqa: RUF001


@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        *(
            (gang("g", size, pods=[0, 1]), f'berth/gang-size is "{size}": write a whole number above 0')
            for size in _NOT_A_NUMBER
        ),
        (gang("g", 10_001, pods=[0]), 'berth/gang-size is "10001", which exceeds Berth\'s limit of 10,000'),
        (gang("g", "9" * 5000, pods=[0]), '9...", which exceeds'),
        ([member("g-0", "g", 2), member("g-1", "g", 1)], "its pods disagree on berth/gang-size: 1, 2"),
        ([member("g-0", "g", 1), member("g-1", "g", "x")], 'berth/gang-size is "x"'),
        (
            [gpu_pod("g-0", annotations={"berth/gang": "g"})],
            "none of its pods has the annotation berth/gang-size",
        ),
        ([gpu_pod("g-0", annotations={"berth/gang-size": "2"})], "with no controller needs berth/gang"),
        ([member("g-0", "g" * 9000, 1)], "9,000 characters in its name exceed Berth's limit of 253"),
        ([pod_group(VOLCANO, "g", -1), grouped(VOLCANO, "g-0", "g")], "the minimum for minMember is -1"),
        ([pod_group(VOLCANO, "g", "all"), grouped(VOLCANO, "g-0", "g")], "its PodGroup is not valid"),
        ([pod_group(VOLCANO, "g", 2**31), grouped(VOLCANO, "g-0", "g")], "exceed Berth's limit of 10,000"),
    ],
)
def test_bad_input_leaves_its_pods_pending_with_the_cause_and_delays_nobody(office, pods, cause):
    office = office(gpu_node("a")).run(*pods, gpu_pod("plain"), *gang("good", 3))
    assert cause in office.told("g-0")
    assert office.bound().keys() == {"plain", "good-0", "good-1", "good-2"}


def test_a_gang_starts_once_the_member_that_disagreed_is_replaced(office):
    office = office(gpu_node("a")).run(*gang("g", 2), member("odd", "g", 3))
    assert office.bound() == {}
    assert len(office.delete("odd").bound()) == 2


@pytest.mark.parametrize("name", ["a/b", "a:b", "a%3Ab", "a\nb", "ü", '"'])
def test_any_text_can_name_a_gang(office, name):
    key = cut_membership(member("p", name, 2)["metadata"])["key"]
    assert (GangName.of(key).name, "/" in key) == (name, False)
    assert len(office(gpu_node("a")).run(member("p", name, 2), member("q", name, 2)).bound()) == 2
