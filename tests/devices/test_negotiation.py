"""Claims that a driver allocates, on a real API server of Kubernetes 1.30."""

from contextlib import closing

import pytest

from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.objects import node, pod
from tasks.devices.negotiation import contexts, reservation
from tests.devices.driver import CONTEXT, FLAGS, Driver, claim, only, resource_class, user
from tests.devices.reading import refusal
from tests.support.cluster import Cluster
from tests.support.waiting import eventually
from tests.support.webhook import Webhook


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox("1.30", flags=FLAGS, crds=None) as started:
        yield started


@pytest.fixture(scope="module")
def session_cluster(sandbox):
    with closing(Cluster(sandbox)) as client:
        yield client


@pytest.fixture
def driver(cluster):
    cluster.create_all([node("a", 8), node("b", 4), resource_class()])  # so a scores higher
    return Driver(cluster)


def reserved_for(cluster, name):
    return [each["name"] for each in cluster.get("ResourceClaim", name)["status"].get("reservedFor", ())]


def test_each_conflict_with_the_driver_costs_one_apply_and_no_new_attempt(
    cluster, berth, driver, monkeypatch
):
    names = [f"p{index}" for index in range(5)]
    statuses, update_or_apply = {}, contexts.update_or_apply

    def just_after_the_driver(api, resource, namespace, name, *rest):
        statuses[name] = driver.answer(name, **{f"{name}-x": ["elsewhere"], f"{name}-y": []})
        return update_or_apply(api, resource, namespace, name, *rest)

    def counts():
        asked = [("PATCH", "podschedulingcontexts", {"code": "409"}), ("APPLY", "podschedulingcontexts", {})]
        asked += [("GET", "podschedulingcontexts", {}), ("POST", "pods", {"subresource": "binding"})]
        asked += [("PATCH", "pods", {"subresource": "status"})]
        return [cluster.requests(verb, resource, **labels) for verb, resource, labels in asked]

    def specs():
        return {each["metadata"]["name"]: each["spec"] for each in cluster.list(CONTEXT)}

    monkeypatch.setattr(contexts, "update_or_apply", just_after_the_driver)
    cluster.create_all(claim(f"{name}-{which}") for name in names for which in "xy")
    berth.start()
    before = counts()
    cluster.create_all(user(name, f"{name}-x", f"{name}-y") for name in names)

    # With two claims, no node is selected until both drivers have answered.
    eventually(lambda: len(specs()) == len(names))
    assert all(
        spec.keys() == {"potentialNodes"} and {*spec["potentialNodes"]} == {"a", "b"}
        for spec in specs().values()
    )
    held = {hold.pod.name: (hold.node, hold.since) for hold in berth.snapshot().holds.values()}
    for name in names:
        driver.answer(name, **{f"{name}-x": [], f"{name}-y": []})
    eventually(lambda: all(spec["selectedNode"] for spec in specs().values()))
    for name, spec in specs().items():
        for which in "xy":
            driver.allocate(f"{name}-{which}", spec["selectedNode"])

    eventually(lambda: cluster.placements() == {name: node for name, (node, _) in held.items()})
    assert {hold.pod.name: (hold.node, hold.since) for hold in berth.snapshot().holds.values()} == held
    assert {each["metadata"]["name"]: each["status"] for each in cluster.list(CONTEXT)} == statuses
    assert all(reserved_for(cluster, f"{name}-y") == [name] for name in names)
    conflicts, applies, reads, bindings, refusals = (
        now - then for now, then in zip(counts(), before, strict=True)
    )
    assert (conflicts, applies, reads, bindings, refusals) == (5, 5, 0, 5, 0)


def test_a_pod_leaves_unsuitable_nodes_and_waits_when_none_is_left(cluster, berth, driver):
    cluster.create(claim("p"))
    created = cluster.create(user("p"))
    berth.start()
    eventually(lambda: driver.spec("p") == {"selectedNode": "a", "potentialNodes": ["a", "b"]})
    assert cluster.get(CONTEXT, "p")["metadata"]["ownerReferences"][0]["uid"] == created["metadata"]["uid"]

    driver.answer("p", p=["a"])
    eventually(lambda: driver.spec("p")["selectedNode"] == "b")
    driver.answer("p", p=["a", "b"])
    eventually(lambda: "2 resourceclaim cannot be allocated for the node" in refusal(cluster, "p"))
    assert not berth.snapshot().holds

    driver.answer("p", p=["b"])
    eventually(lambda: driver.spec("p")["selectedNode"] == "a")
    driver.allocate("p", "a")
    assert eventually(lambda: cluster.node_of("p")) == "a"


def test_context_writes_that_hang_delay_no_other_pod(cluster, berth, driver):
    names = [f"p{index}" for index in range(20)]
    cluster.create_all([*map(claim, names), *map(user, names)])
    with Webhook(cluster.sandbox, "default", "podschedulingcontexts") as hook:
        berth.start(workers=1)
        eventually(lambda: len(hook.held) > 1)
        cluster.create(pod("plain"))
        eventually(lambda: cluster.node_of("plain"))
        assert cluster.list(CONTEXT) == []
    eventually(lambda: len(cluster.list(CONTEXT)) == len(names))


def test_only_a_shareable_claim_is_shared(cluster, berth, driver):
    cluster.create_all([claim("mine"), claim("ours")])
    driver.allocate("mine", "b")
    driver.allocate("ours", "b", shareable=True)
    cluster.create_all(user(f"{name}-{index}", name) for name in ("mine", "ours") for index in range(2))
    berth.start()

    eventually(lambda: list(cluster.placements().values()) == ["b"] * 3)
    [winner] = reserved_for(cluster, "mine")
    [loser] = {"mine-0", "mine-1"} - {winner}
    eventually(lambda: "available: resourceclaim in use" in refusal(cluster, loser))
    assert cluster.list(CONTEXT) == []


def test_the_driver_is_asked_to_deallocate_a_claim_on_a_node_that_was_lost(cluster, berth, driver):
    cluster.create_all([claim("p"), user("p")])
    berth.start()
    eventually(lambda: driver.spec("p")["selectedNode"] == "a")
    cluster.delete("Node", "a")
    eventually(lambda: driver.spec("p")["selectedNode"] == "b")
    driver.allocate("p", "a")

    eventually(lambda: cluster.get("ResourceClaim", "p")["status"]["deallocationRequested"])
    assert "selectedNode" not in driver.spec("p")
    driver.deallocate("p")
    eventually(lambda: driver.spec("p")["selectedNode"] == "b")
    driver.allocate("p", "b")
    assert eventually(lambda: cluster.node_of("p")) == "b"


def test_pods_are_told_what_they_wait_for(cluster, berth, driver, monkeypatch):
    monkeypatch.setattr(reservation, "TIMEOUT_SECONDS", 0.5)
    cluster.create_all(
        [resource_class("far", suitableNodes=only("z")), resource_class("new", structuredParameters=True)]
    )
    waiting = {
        "silent": ({}, "no driver allocated claim silent"),
        "eager": ({"allocationMode": "Immediate"}, "unallocated immediate resourceclaim"),
        "classless": ({"resourceClassName": "tpu"}, "resource class tpu does not exist"),
        "far": ({"resourceClassName": "far"}, "2 excluded by resource class"),
        "new": ({"resourceClassName": "new"}, "Berth does not support structuredParameters"),
    }
    cluster.create_all([*(claim(name, **spec) for name, (spec, _) in waiting.items()), *map(user, waiting)])
    berth.start()

    eventually(lambda: all(cause in refusal(cluster, name) for name, (_, cause) in waiting.items()))
