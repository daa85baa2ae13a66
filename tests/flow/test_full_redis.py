"""A full Redis makes Berth unready, and Berth recovers by itself once the cause is gone."""

import pytest
import redis

from berth.model.kinds import PODS
from berth_cli.sandbox.objects import namespace, node, pod
from berth_cli.sandbox.redis_server import RedisServer
from tests.support.waiting import eventually


@pytest.fixture
def small_redis():
    with RedisServer(["maxmemory 24mb"]) as server:
        yield server.url


def fill(cluster):
    """140 pods of 220 kB, each of its own shape. A bound pod's shape has no limit, since it must be charged."""
    cluster.create(namespace("greedy"))
    cluster.create_all(
        pod(
            f"large-{number}",
            None,
            node="elsewhere",
            namespace="greedy",
            labels={f"{number}-{index}".ljust(50, "k"): "v" * 54 for index in range(2000)},
        )
        for number in range(140)
    )


@pytest.mark.parametrize("when", ["while it runs", "during its first list"])
def test_berth_is_unready_while_redis_is_full_and_recovers_alone(cluster, small_redis, replicas, when):
    cluster.create_all([node("a", cpu=2), pod("first", 1)])
    if when == "during its first list":
        cluster.bind("first", "a")
        fill(cluster)
    replica = replicas.start(redis_url=small_redis, lease_duration=3, write_timeout=1)
    if when == "while it runs":
        replica.wait_ready()
        eventually(lambda: cluster.node_of("first"))
        fill(cluster)
    eventually(lambda: (answer := replica.get("/readyz"))[0] == 503 and "Redis is full" in answer[1])
    cluster.create_all([pod("second", 1), pod("third", 1)])

    cluster.call("DELETE", PODS.resource.path("greedy"), {"gracePeriodSeconds": 0})
    replica.wait_ready()
    eventually(lambda: any(cluster.condition("Pod", name, "PodScheduled").get("status") == "False" for name in ("second", "third")))
    eventually(lambda: len(cluster.placements()) == 2)
    with redis.Redis.from_url(small_redis) as client:
        eventually(lambda: client.info("memory")["used_memory"] < 12e6)
