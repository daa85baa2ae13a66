"""What `doctor`, `status` and `why` say of other schedulers."""

import pytest

from berth_cli.ask import schedulers
from berth_cli.sandbox.objects import node, pod
from tests.switching.lease import THEIRS, release, renew

FENCED = {"taints": [{"key": "berth/managed", "effect": "NoSchedule"}]}


@pytest.fixture
def check(live):
    def run(name, *flags):
        return next(
            each for each in live("doctor", "-o", "json", *flags).data["items"] if each["name"] == name
        )

    return run


def test_the_commands_say_that_the_running_berth_stands_back(cluster, berth, live, check, redis_url):
    renew(cluster)
    berth.start(scheduler_names="default-scheduler")
    status = live("status", "--redis-url", redis_url)
    assert status.code == 0
    assert "default-scheduler: Berth stands back, since kube-scheduler (master-1) holds" in status.out
    assert check("Name", "--redis-url", redis_url)["level"] == "fail"
    assert check("Name")["level"] == "ok"
    cluster.create_all([node("a"), pod("waiting", **THEIRS)])
    assert "Berth stands back" in live("why", "pod/waiting", "--redis-url", redis_url).out


def test_the_doctor_tells_a_lapsed_lease_from_a_clock_that_is_behind(cluster, check, monkeypatch):
    monkeypatch.setenv("BERTH_SCHEDULER_NAMES", "default-scheduler")
    monkeypatch.setattr(schedulers, "_RENEWAL_SECONDS", 0)
    assert check("Name")["level"] == "ok"
    release(cluster)
    assert check("Name")["level"] == "ok"
    renew(cluster, duration=15, skew=-600)
    assert check("Name")["level"] == "ok"

    read = schedulers.read_leadership
    monkeypatch.setattr(
        schedulers, "read_leadership", lambda api: renew(cluster, duration=15, skew=-600) or read(api)
    )
    assert check("Name")["level"] == "fail"
    monkeypatch.setenv("BERTH_YIELD_TO_KUBE_SCHEDULER", "false")
    assert check("Name")["level"] == "warn"


def test_the_doctor_warns_of_two_schedulers_on_the_same_nodes(cluster, check):
    daemon = pod("daemon", node="a", **THEIRS)
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1"}
    daemon["metadata"]["ownerReferences"] = [owner]
    cluster.create_all([node("a"), node("b"), daemon, pod("ours", node="a")])
    assert check("Shared nodes")["level"] == "ok"

    cluster.create(pod("theirs", node="a", scheduler="volcano"))
    found = check("Shared nodes")
    assert found["seen"].startswith("Berth shares 1 node (a) with volcano.")
    assert (found["level"], "fenced pool" in found["cure"]) == ("warn", True)
    renew(cluster)
    assert "2 nodes (a, b) with default-scheduler, volcano." in check("Shared nodes")["seen"]

    cluster.patch("Node", "a", {"spec": FENCED})
    assert check("Shared nodes")["level"] == "ok"
    cluster.create(pod("stray", node="b"))
    assert "1 node (b) with default-scheduler." in check("Shared nodes")["seen"]
