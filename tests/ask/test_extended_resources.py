"""On GPU nodes that are tainted with the resource's name, a request and a plan agree with the pod."""

import json

from berth_cli.sandbox.objects import node, pod, pod_template, request
from tests.support.waiting import eventually

GPU = {"nvidia.com/gpu": 1}
TAINTED = node(
    "a", resources={"nvidia.com/gpu": 2}, taints=[{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]
)
VARIABLE = "BERTH_EXTENDED_RESOURCE_TOLERATION"


def test_a_refusal_names_the_setting_that_would_help(plan, monkeypatch):
    refused = plan([TAINTED], [pod("p", resources=GPU)], "-o", "json")
    assert f"{VARIABLE}=true" in refused.data["workloads"][0]["reason"]
    monkeypatch.setenv(VARIABLE, "true")
    assert plan([TAINTED], [pod("p", resources=GPU)]).code == 0
    without_gpu = plan([TAINTED], [pod("p")], "-o", "json")
    assert (without_gpu.code, VARIABLE in without_gpu.out) == (1, False)


def test_a_request_is_booked_and_a_plan_follows_the_running_berth(cluster, berth, live, monkeypatch):
    cluster.create_all([TAINTED, pod_template("t", resources=GPU), request("r", {"t": 1})])
    berth.start(extended_resource_toleration=True)
    eventually(lambda: cluster.condition("ProvisioningRequest", "r", "Provisioned")["status"] == "True")
    monkeypatch.setenv("BERTH_REDIS_URL", berth.settings.redis_url)
    assert live("plan", "-f", "-", stdin=json.dumps(pod("p", resources=GPU)).encode()).code == 0
