"""What an operator sees of least stranding, on a real API server."""

import pytest
from prometheus_client import generate_latest

from berth.settings import Settings
from berth_cli.sandbox.objects import pod, pod_template, request
from tasks.runtime import Runtimes
from tests.ask.objects import deployment
from tests.devices import objects as dra
from tests.requests import helpers
from tests.stranding.objects import GPU, gpu_node, gpu_pod
from tests.support.waiting import eventually
from workers.server import make_registry


@pytest.fixture
def advice(live):
    def run():
        found = live("doctor", "-o", "json").data["items"]
        return next(
            f"{each['level']}: {each['seen']} {each['cure']}" for each in found if each["name"] == "GPUs"
        )

    return run


def test_pods_and_bookings_leave_whole_nodes_and_what_is_stranded_is_shown(
    live, advice, cluster, berth, redis_url, monkeypatch
):
    cluster.create_all([*(gpu_node(name, 4, 16) for name in "abc"), pod("hog", 13, node="c")])
    assert advice().endswith(f"Set BERTH_SCARCE_RESOURCES={GPU}.")
    berth.start(scarce_resources=GPU)
    for name in ("p0", "p1"):  # in turn, since two workers at once may each choose another empty node
        cluster.create(gpu_pod(name))
        eventually(lambda name=name: cluster.node_of(name))
    (used,) = {cluster.node_of(f"p{n}") for n in range(2)}
    cluster.create_all([pod_template("t", 4, "8Gi", resources={GPU: 1}), request("more", {"t": 2})])
    helpers.answer(cluster, "more")
    assert helpers.recorded(cluster, "more") == {used: 2}

    monkeypatch.setenv("BERTH_REDIS_URL", redis_url)  # the commands take the setting from the ledger
    assert advice().startswith(f"ok: Placement avoids stranding {GPU}.")
    assert live("nodes").out.endswith(f"{GPU}: 4 stranded, of 8 free\nNAME  FREE  STRANDED\nc     4     4\n")
    assert [each["stranded"][GPU] for each in live("nodes", "-o", "json").data["items"]] == [0, 0, 4]
    runtimes = Runtimes(Settings(redis_url=redis_url, kubeconfig=str(cluster.kubeconfig)), lambda *_: None)
    try:
        metrics = generate_latest(make_registry(runtimes)).decode()
    finally:
        runtimes.close()
    assert f'berth_scarce_stranded{{resource="{GPU}"}} 4.0' in metrics
    assert f'berth_scarce_free{{resource="{GPU}"}} 8.0' in metrics


def test_the_doctor_sees_dra_devices_and_a_misspelt_resource(advice, cluster, monkeypatch):
    assert advice().startswith("ok: No node has any.")
    cluster.create_all([gpu_node("a", 0), dra.device_class("gpu.example.com"), dra.resource_slice("a", 2)])
    assert advice().endswith("Set BERTH_SCARCE_RESOURCES=gpu.example.com.")
    monkeypatch.setenv("BERTH_SCARCE_RESOURCES", "nvidia.com/gpus")
    assert advice().startswith("warn: No node has the scarce resource nvidia.com/gpus.")


def test_a_plan_uses_the_score(plan, monkeypatch):
    nodes, work = [gpu_node(name, 4) for name in "ab"], [deployment("small", 4, 1, resources={GPU: 1})]
    assert "a (2), b (2)" in plan(nodes, work).out
    monkeypatch.setenv("BERTH_SCARCE_RESOURCES", GPU)
    assert "a (4)" in plan(nodes, work).out
