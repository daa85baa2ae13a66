"""Victims that the API server will not delete (kubernetes/kubernetes#66549)."""

from contextlib import contextmanager

import pytest

from berth.kube.api import Api, Reply
from berth_cli.sandbox.objects import node
from tasks import preemption
from tests.preemption.objects import ranked
from tests.preemption.steps import nominated, refusal, terminating
from tests.support.policies import allow, forbid
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("ranks")

REFUSED = "1 node(s) had a victim that the API server refused to delete."


@contextmanager
def guarded(cluster):
    probe = "DELETE", cluster.path("Pod", "guarded") + "?dryRun=All"
    forbid(cluster, probe, "pods", condition="oldObject.metadata.name != 'guarded'", operation="DELETE")
    try:
        yield
    finally:
        allow(cluster, probe)


def test_the_message_tells_the_truth_and_a_node_that_joins_is_taken(cluster, berth):
    cluster.create_all([node("a"), ranked("guarded", 4, "mid", "a")])
    with guarded(cluster):
        berth.start()
        cluster.create(ranked("urgent", 4, "high"))
        eventually(lambda: refusal(cluster, "urgent").endswith(REFUSED) and not nominated(cluster, "urgent"))
        eventually(lambda: cluster.condition("Pod", "guarded", "DisruptionTarget")["status"] == "False")
        (event,) = eventually(lambda: [e for e in cluster.list("Event") if e["reason"] == "FailedPreemption"])
        assert "default/guarded" in str(event)
        assert "not today" in str(event)

        cluster.create(ranked("cheaper", 4, "low", "b"))
        eventually(lambda: len(berth.snapshot().holds) == 2)  # or b might look empty
        cluster.create(node("b"))
        eventually(lambda: terminating(cluster) == {"cheaper"})
        cluster.delete("Pod", "cheaper")
        eventually(lambda: cluster.node_of("urgent") == "b")


def test_a_costlier_victim_is_taken_and_nobody_is_evicted_in_vain(cluster, berth):
    together = [ranked("guarded", 2, "low", "a"), ranked("beside", 2, "low", "a")]
    cluster.create_all([node("a"), node("b"), *together, ranked("costlier", 4, "mid", "b")])
    with guarded(cluster):
        berth.start()
        cluster.create(ranked("urgent", 4, "high"))
        eventually(lambda: nominated(cluster, "urgent") == "b" and terminating(cluster))
        assert terminating(cluster) == {"costlier"}
        assert not cluster.condition("Pod", "beside", "DisruptionTarget")


def test_the_victim_is_tried_again_later(cluster, berth, monkeypatch):
    monkeypatch.setattr(preemption, "UNDELETABLE_SECONDS", 1)
    cluster.create_all([node("a"), ranked("guarded", 4, "low", "a")])
    with guarded(cluster):
        berth.start()
        cluster.create(ranked("urgent", 4, "high"))
        eventually(lambda: refusal(cluster, "urgent").endswith(REFUSED))
    eventually(lambda: terminating(cluster) == {"guarded"})


def test_a_deletion_that_keeps_failing_counts_as_refused(cluster, berth, monkeypatch):
    send_all = Api.send_all

    def broken_webhook(api, calls):
        fails = any(call.method == "DELETE" and call.path.endswith("/guarded") for call in calls)
        return [Reply(500)] * len(calls) if fails else send_all(api, calls)

    monkeypatch.setattr(Api, "send_all", broken_webhook)
    monkeypatch.setattr(preemption, "_MOST_TRIES", 2)
    cluster.create_all(
        [node("a"), node("b"), ranked("guarded", 4, "low", "a"), ranked("other", 4, "mid", "b")]
    )
    berth.start()
    cluster.create(ranked("urgent", 4, "high"))
    eventually(lambda: terminating(cluster) == {"other"})
