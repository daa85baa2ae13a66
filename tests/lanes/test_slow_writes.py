"""A write that a real webhook holds delays no other object, and succeeds in the end."""

import asyncio
from unittest.mock import Mock

import pytest

from berth.kube.long_writes import LONG_TIMEOUT, LongWrites
from berth.kube.messages import Reply
from berth.kube.writes import pod_deletion
from berth_cli.sandbox.objects import namespace, node, pod
from state import queue
from state.queue import EVENT_QUEUE
from tasks.writer import NAMESPACE_SHARE
from tests.devices.objects import claim, device_class, resource_slice, user
from tests.preemption.conftest import ranks  # noqa: F401
from tests.preemption.objects import ranked
from tests.support.waiting import eventually
from tests.support.webhook import Webhook


@pytest.fixture
def noisy(cluster):
    cluster.create_all([namespace("noisy"), node("a", 64, pods=500)])


def lease_seconds(cluster):
    return cluster.get("Lease", "berth-berth", "kube-system")["spec"]["leaseDurationSeconds"]


def test_others_bind_while_a_webhook_holds_a_namespaces_bindings(cluster, noisy, replicas):
    replica = replicas.start(workers=1, write_timeout=30).wait_ready()
    with Webhook(cluster.sandbox, "noisy", "pods/binding") as webhook:
        cluster.create_all(pod(f"slow-{index}", namespace="noisy") for index in range(100))
        eventually(lambda: len(webhook.held) == NAMESPACE_SHARE)
        cluster.create(pod("other"))
        eventually(lambda: cluster.node_of("other"))
        assert list(cluster.placements()) == ["other"]
        assert webhook.most_held == NAMESPACE_SHARE
        assert replica.get("/readyz")[0] == 200
        webhook.release()
        eventually(lambda: len(cluster.placements()) == 101)


def test_a_long_batch_of_slow_events_leaves_its_namespace_calls_for_bindings(cluster, noisy, berth):
    berth.start(write_timeout=30)
    store = berth.host.store()
    with Webhook(cluster.sandbox, "noisy", "events") as webhook:
        with berth.holding("events"):
            cluster.create_all(pod(f"p-{index}", namespace="noisy") for index in range(100))
            eventually(lambda: len(queue.bodies(store, EVENT_QUEUE)) == 100)
        eventually(lambda: len(webhook.held) >= NAMESPACE_SHARE)
        cluster.create(pod("later", namespace="noisy"))
        eventually(lambda: cluster.node_of("later", "noisy"))
        assert store.redis.zcard(store.key("queue:events:taken")) == 3 * NAMESPACE_SHARE
        assert webhook.most_held == NAMESPACE_SHARE
        webhook.release()
        eventually(lambda: len(cluster.list("Event", "noisy", fieldSelector="reason=Scheduled")) == 101)


@pytest.mark.parametrize("fails", ["Ignore", "Fail"])
def test_a_binding_that_outlasts_the_write_timeout_lands_under_an_extended_lease(
    cluster, noisy, berth, fails
):
    berth.start(write_timeout=1, lease_duration=2)
    with Webhook(cluster.sandbox, "noisy", "pods/binding", fails=fails) as webhook:
        cluster.create(pod("slow", namespace="noisy"))
        eventually(lambda: webhook.held and lease_seconds(cluster) == 2 + LONG_TIMEOUT - 1)

        # Each renewal takes a good part of the Lease, so the call outlives both it and the write timeout.
        for _ in range(5):
            version = cluster.get("Lease", "berth-berth", "kube-system")["metadata"]["resourceVersion"]
            eventually(
                lambda old=version: (
                    cluster.get("Lease", "berth-berth", "kube-system")["metadata"]["resourceVersion"] != old
                )
            )
        assert webhook.most_held <= 2  # the long call, and the first unless it timed out on its way
        webhook.release()
        eventually(lambda: cluster.node_of("slow", "noisy"))
    eventually(lambda: lease_seconds(cluster) == 2)


def test_a_slow_refusal_lands_although_each_attempt_begins_with_a_quick_conflict(cluster, noisy, berth):
    berth.start(write_timeout=1, lease_duration=2)
    with Webhook(cluster.sandbox, "noisy", "pods/status", hold=1.5) as webhook:
        cluster.create_all(too_large("slow"))
        eventually(lambda: webhook.held)
        cluster.patch("Pod", "slow", {"metadata": {"annotations": {"moves": "its version"}}}, "noisy")
        eventually(lambda: is_refused(cluster, "slow"))


def test_a_quick_dry_run_takes_no_time_from_the_slow_deletion_after_it():
    long_writes = LongWrites(Mock(), usual_timeout=0.05, margin=0)

    async def server(call, timeout):
        return Reply(200 if call.body["dryRun"] or timeout == LONG_TIMEOUT else 504)

    async def statuses():
        calls = [pod_deletion("noisy", "victim", "uid", "1", dry_run=each) for each in (True, False) * 2]
        return [(await long_writes.send(call, server)).status for call in calls]

    assert asyncio.run(statuses()) == [200, 504, 200, 200]


def too_large(name):
    return [pod(name, 100, namespace="noisy")]


def with_device(name):
    return [claim(name, namespace="noisy"), user(name, namespace="noisy")]


def is_refused(cluster, name):
    return cluster.condition("Pod", name, "PodScheduled", "noisy").get("status") == "False"


def is_bound(cluster, name):
    return cluster.node_of(name, "noisy")


def has_event(cluster, name):
    return cluster.events(name)


WRITES = {
    "pods/binding": (lambda name: [pod(name, namespace="noisy")], is_bound),
    "pods/status": (too_large, is_refused),
    "events": (lambda name: [pod(name, namespace="noisy")], has_event),
    "resourceclaims/status": (with_device, is_bound),
}


@pytest.mark.parametrize("resource", WRITES)
def test_a_slow_write_delays_no_other_object_of_its_batch_or_namespace(cluster, noisy, berth, resource):
    manifests, is_done = WRITES[resource]
    cluster.create_all([device_class(), resource_slice("a", 4), *manifests("slow"), *manifests("quick")])
    with Webhook(cluster.sandbox, "noisy", resource, only="slow") as webhook:
        berth.start(write_timeout=30)
        eventually(lambda: webhook.held and is_done(cluster, "quick"))
        assert not is_done(cluster, "slow")
        webhook.release()
        eventually(lambda: is_done(cluster, "slow"))


@pytest.mark.usefixtures("ranks")
def test_a_victim_that_is_slow_to_delete_delays_no_other_preemption(cluster, berth):
    cluster.create_all([node("a"), node("b")])
    cluster.create_all([ranked("slow", 4, "low", "a"), ranked("quick", 4, "low", "b")])
    cluster.create_all([ranked("first", 4, "high"), ranked("second", 4, "high")])

    def is_terminating(name):
        return "deletionTimestamp" in cluster.get("Pod", name)["metadata"]

    with Webhook(cluster.sandbox, "default", "pods", "pods/status", only="slow") as webhook:
        berth.start(write_timeout=30)
        eventually(lambda: webhook.held and is_terminating("quick"))
        assert not is_terminating("slow")
        webhook.release()
        eventually(lambda: is_terminating("slow"))
