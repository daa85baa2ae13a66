"""Preemption among races, dead workers and a lost Redis."""

from collections import Counter

import pytest

from berth.kube.api import Api, Reply
from berth.model.kinds import NODES
from berth_cli.sandbox.kubelet import Kubelet
from berth_cli.sandbox.objects import node
from state import ledger
from state import queue as queues
from state.queue import POD_QUEUE, PREEMPTION_QUEUE
from tasks import preemption, schedule
from tests.preemption.objects import ranked
from tests.preemption.steps import refusal, run, start_waiting, take, terminating
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("ranks")


def test_after_redis_is_emptied_the_preemptor_keeps_its_room_and_evicts_nobody_else(cluster, berth):
    start_waiting(cluster, berth, lease_duration=2, write_timeout=1)
    cluster.create(ranked("tempting", 4, "low", "c"))
    with berth.holding("pods"):
        cluster.create_all([node("c"), ranked("small", 1, "low")])
        berth.lose_redis()
        assert [each.node for each in berth.snapshot().nominations.values()] == ["a"]
    eventually(lambda: "Insufficient cpu" in refusal(cluster, "small"))
    cluster.delete("Pod", "victim")
    eventually(lambda: cluster.node_of("urgent") == "a")
    assert terminating(cluster) == set()


def test_a_frozen_worker_that_resumes_evicts_nobody(cluster, berth):
    cluster.create_all(
        [node("a"), node("b"), ranked("victim", 4, "mid", "a"), ranked("other", 4, "top", "b")]
    )
    berth.start()
    with berth.holding("pods"):
        cluster.create(ranked("urgent", 4, "high"))
        frozen = take(berth, POD_QUEUE, lease=0.01)
    eventually(lambda: terminating(cluster) == {"victim"})
    with berth.holding("pods"):
        cluster.patch("Node", "a", {"spec": {"unschedulable": True}})
        cluster.create(ranked("tempting", 4, "low", "c"))
        cluster.create(node("c"))
        eventually(lambda: len(berth.snapshot().holds) == 3 and len(berth.snapshot().objects(NODES)) == 3)
        run(berth, schedule.attempt, POD_QUEUE, frozen)
        assert [each.node for each in berth.snapshot().nominations.values()] == ["a"]
        assert berth.status().counts["preemptions"] == 1


def test_evictions_are_finished_when_their_worker_dies_and_never_hit_a_successor(cluster, berth):
    cluster.create_all([node("a"), ranked("x", 2, "low", "a"), ranked("y", 2, "low", "a")])
    berth.start()
    with berth.holding("ingest:pods", "pods", "preemptions"):
        cluster.create(ranked("urgent", 4, "high"))
        eventually(lambda: berth.answer("ingest:pods") and berth.status().queues["pods"].active)
        berth.answer("pods")
        dead = take(berth, PREEMPTION_QUEUE, lease=0.01)
        cluster.delete("Pod", "y")
        cluster.create(ranked("y", 2, "low", "elsewhere"))
        eventually(lambda: berth.answer("preemptions") and terminating(cluster))
        run(berth, preemption.attempt, PREEMPTION_QUEUE, dead)
    assert terminating(cluster) == {"x"}
    assert not cluster.condition("Pod", "y", "DisruptionTarget")


def test_nobody_is_evicted_until_the_status_is_written_and_a_refused_eviction_is_retried(
    cluster, berth, monkeypatch
):
    send_all, refused, order = Api.send_all, set(), []

    def refuse_once(api, calls):
        if not any(word in str(calls) for word in ("nominatedNodeName", "DisruptionTarget", "DELETE")):
            return send_all(api, calls)
        step = calls[0].method, calls[0].path.partition("/pods/")[2]
        order.append(step)
        if step in refused:
            return send_all(api, calls)
        refused.add(step)
        return [Reply(503)] * len(calls)

    cluster.create_all([node("a"), ranked("victim", 4, "low", "a")])
    monkeypatch.setattr(Api, "send_all", refuse_once)
    berth.start()
    cluster.create(ranked("urgent", 4, "high"))
    eventually(lambda: terminating(cluster) == {"victim"})
    assert order[:2] == [("PATCH", "urgent/status")] * 2
    assert order.count(("DELETE", "victim")) == 2


def test_a_preemptor_is_bound_though_its_retry_saw_a_victim_that_was_gone(cluster, berth):
    """kubernetes/kubernetes#141694"""
    start_waiting(cluster, berth)
    with berth.holding("ingest:pods", "pods"):
        cluster.delete("Pod", "victim")
        uid = cluster.get("Pod", "urgent")["metadata"]["uid"]
        queues.offer(berth.host.store(), POD_QUEUE, woken=[uid])
        assert "1 refused" in berth.answer("pods")
    eventually(lambda: cluster.node_of("urgent") == "a")
    assert terminating(cluster) == set()


def test_a_preemptor_deleted_during_an_attempt_leaves_no_nomination(cluster, berth, monkeypatch):
    """kubernetes/kubernetes#102339"""
    start_waiting(cluster, berth)
    commit, renewals = ledger.commit, []

    def delete_then_commit(*arguments):
        if not renewals:
            cluster.delete("Pod", "urgent")
            eventually(lambda: not berth.snapshot().nominations)
        renewals.extend(arguments[-1])
        return commit(*arguments)

    with berth.holding("pods"), monkeypatch.context() as patch:
        queues.offer(berth.host.store(), POD_QUEUE, woken=[cluster.get("Pod", "urgent")["metadata"]["uid"]])
        patch.setattr(ledger, "commit", delete_then_commit)
        run(berth, schedule.attempt, POD_QUEUE, take(berth, POD_QUEUE))
    assert renewals[0].nomination
    cluster.delete("Pod", "victim")
    cluster.create(ranked("small", 1, "low"))
    eventually(lambda: cluster.node_of("small") == "a")


def test_two_replicas_evict_exactly_one_victim_for_each_pod(cluster, replicas):
    names = [f"n{index}" for index in range(30)]
    cluster.create_all(node(name) for name in names)
    cluster.create_all(ranked(f"{name}-{index}", 1, "low", name) for name in names for index in range(4))
    for replica in [replicas.start(workers=2, batch_size=4, sweep_interval=0) for _ in range(2)]:
        replica.wait_ready()
    cluster.create_all(ranked(f"urgent{index}", 1, "high") for index in range(60))

    def nominations():
        return Counter(
            filter(None, (each["status"].get("nominatedNodeName") for each in cluster.list("Pod")))
        )

    eventually(lambda: nominations().total() == 60 and len(terminating(cluster)) >= 60)
    assert Counter(name.partition("-")[0] for name in terminating(cluster)) == nominations()
    with Kubelet(cluster):
        eventually(lambda: sum(name.startswith("urgent") for name in cluster.placements()) == 60)
    assert Counter(cluster.placements().values()) == dict.fromkeys(names, 4)
    assert terminating(cluster) == set()
    eventually(lambda: len(cluster.list("Event", fieldSelector="reason=Preempted")) == 60)
