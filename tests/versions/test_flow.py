"""The version's way from the API server to a decision. The real server here is made to report another."""

import pytest

from berth.kube.api import Api
from berth.kube.listing import list_kinds, read_version
from berth.model import server
from berth.model.kinds import NODES, SERVER
from berth_cli.ask.doctor import _check_server
from berth_cli.sandbox.objects import node
from tests.support.stub_api import StubApi, answer, write_kubeconfig
from tests.support.waiting import eventually
from tests.volumes.controller import CLAIM, provision, selected_node
from tests.volumes.objects import DRIVER, SELECTED_NODE, claim, create, storage_class
from tests.volumes.pods import user
from workers import reflector


def report(monkeypatch, minor):
    monkeypatch.setattr(reflector, "read_version", lambda api: server.ServerVersion(minor=minor))


def nominated(cluster):
    return cluster.get("Pod", "p")["status"].get("nominatedNodeName")


def test_the_ledger_and_the_commands_have_the_servers_version_and_follow_an_upgrade(
    cluster, berth, monkeypatch
):
    monkeypatch.setattr(reflector, "_VERSION_SECONDS", 0)
    real = server.ServerVersion(minor=cluster.call("GET", "/version")["minor"])
    assert berth.start().snapshot().objects(SERVER) == {server.KEY: real}
    with Api(str(cluster.kubeconfig)) as api:
        assert list_kinds(api, [NODES]).readings == [(SERVER, server.KEY, real)]
    report(monkeypatch, 37)
    cluster.create(node("a"))
    eventually(lambda: berth.snapshot().objects(SERVER)[server.KEY].minor == 37)


@pytest.mark.parametrize("minor", [34, 35])
def test_from_1_35_a_pod_that_waits_for_its_volume_names_its_node(cluster, berth, monkeypatch, minor):
    report(monkeypatch, minor)
    create(cluster, node("a"), storage_class("fast", DRIVER), claim("x", of="fast"), user("p", "x"))
    berth.start()
    eventually(lambda: selected_node(cluster, "x"))
    if minor == 35:
        assert eventually(lambda: nominated(cluster)) == "a"
    provision(cluster, "x")
    assert eventually(lambda: cluster.node_of("p")) == "a"
    assert minor == 35 or not nominated(cluster)


def test_a_pod_that_gives_up_its_node_says_why_and_no_longer_names_it(cluster, berth, monkeypatch):
    report(monkeypatch, 35)
    create(cluster, node("a"), storage_class("fast", DRIVER), claim("x", of="fast"), user("p", "x"))
    berth.start(pod_initial_backoff=600, pod_max_backoff=600)
    eventually(lambda: nominated(cluster))
    cluster.patch(CLAIM, "x", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    eventually(lambda: cluster.condition("Pod", "p", "PodScheduled").get("reason") == "SchedulerError")
    assert not nominated(cluster)


@pytest.mark.parametrize(
    ("said", "minor", "level"),
    [
        ({"minor": "37+"}, 37, "ok"),
        ({"minor": "38"}, 38, "warn"),
        ({"minor": ""}, None, "ok"),
        ({}, None, "ok"),
    ],
)
def test_doctor_warns_of_a_server_that_is_newer_than_berth(tmp_path, said, minor, level):
    with StubApi() as stub, Api(write_kubeconfig(tmp_path / "config", stub.url)) as api:
        stub.otherwise = answer(body=said)
        assert read_version(api) == (minor and server.ServerVersion(minor=minor))
        assert _check_server(api).level == level
