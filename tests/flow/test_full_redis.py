"""A full Redis makes Berth unready, and Berth recovers by itself once the cause is gone."""

import subprocess
import sys

import pytest

from berth.model.kinds import PODS
from berth_cli.sandbox.objects import namespace, node, pod
from berth_cli.sandbox.redis_server import RedisServer
from state.reading import live_ledger
from tests.support.waiting import eventually
from tests.volumes.objects import requiring


@pytest.fixture
def small_redis():
    with RedisServer(["maxmemory 24mb"]) as server:
        yield server.url


def fill(cluster):
    """140 pending pods of 220 kB, which is within the limits of one pod. No two have the same shape."""
    cluster.create(namespace("greedy"))
    cluster.create_all(
        pod(f"large-{number}", namespace="greedy", affinity=wide(number)) for number in range(140)
    )


def wide(number):
    values = [f"{number}-{index}".ljust(63, "v") for index in range(3333)]
    terms = {"nodeSelectorTerms": [requiring("pool", "In", *values)]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


def test_berth_is_unready_while_redis_is_full_and_then_recovers_alone(cluster, small_redis, replicas):
    def is_said_to_be_full():
        status, text = replica.get("/readyz")
        return status == 503 and "Redis is full" in text

    def is_in_its_first_list():
        with live_ledger(small_redis, "berth") as store:
            return store.redis.exists(store.key("stamps:pods")) and not store.redis.exists(store.key("gate"))

    def verdicts():
        return sorted(cluster.condition("Pod", name, "PodScheduled").get("status", "") for name in late)

    cluster.create_all([node("a", cpu=2), pod("first", 1)])
    replica = replicas.start(redis_url=small_redis, lease_duration=3, write_timeout=1).wait_ready()
    eventually(lambda: cluster.node_of("first"))
    fill(cluster)
    eventually(is_said_to_be_full)
    command = [sys.executable, "-m", "berth_cli", "status"]
    status = subprocess.run(command, env=replica.env, capture_output=True, text=True)
    assert status.returncode == 1
    assert "(maxmemory)" in status.stdout
    eventually(lambda: is_in_its_first_list() and is_said_to_be_full())  # the rebuild fills it again

    late = ("second", "third")
    cluster.create_all(pod(name, 1) for name in late)
    cluster.call("DELETE", PODS.resource.path("greedy"), {"gracePeriodSeconds": 0})
    eventually(lambda: verdicts() == ["False", "True"])
    replica.wait_ready()
    assert len(cluster.placements()) == 2
