"""What becomes of a pod and its hold when something happens between the decision and the write."""

import pytest

from berth.kube.api import Api, Reply
from berth.kube.messages import NO_ANSWER
from berth_cli.sandbox.objects import HOST, node, pod
from tests.flow.steps import refusal
from tests.support.waiting import eventually
from workers.watcher import release


@pytest.fixture
def on_binding(monkeypatch):
    """`on_binding(step)` has `step(send)` stand in for the next batch of Bindings."""
    send_all, steps = Api.send_all, []

    def intercepted(api, calls):
        if steps and calls and calls[0].path.endswith("/binding"):
            return steps.pop(0)(lambda: send_all(api, calls))
        return send_all(api, calls)

    monkeypatch.setattr(Api, "send_all", intercepted)
    return steps.append


def first(action):
    def step(send):
        action()
        return send()

    return step


def test_a_pod_patched_while_its_binding_is_delayed_is_charged_once_and_bound_once(
    cluster, berth, on_binding
):
    on_binding(first(lambda: cluster.patch("Pod", "p", {"metadata": {"annotations": {"a": "b"}}})))
    before = cluster.requests("POST", "pods", subresource="binding", code="201")
    cluster.create_all([node("a"), pod("p", 1)])
    berth.start()
    eventually(lambda: cluster.events("p"))
    assert berth.used("a") == 1000
    assert cluster.requests("POST", "pods", subresource="binding", code="201") - before == 1


def test_a_delayed_binding_never_lands_on_a_successor_and_its_room_is_freed(cluster, berth, on_binding):
    successors = []
    on_binding(first(lambda: (cluster.delete("Pod", "p"), successors.append(cluster.create(pod("p", 4))))))
    cluster.create_all([node("a", cpu=2), pod("p", 1)])
    berth.start()
    eventually(lambda: successors)  # for a moment there is no such pod
    assert "Insufficient cpu" in eventually(lambda: refusal(cluster, "p"))
    eventually(lambda: berth.used("a") == 0)


def test_a_pod_bound_by_another_during_its_attempt_is_charged_where_it_is(cluster, berth, on_binding):
    on_binding(first(lambda: cluster.bind("p", "elsewhere")))
    cluster.create_all([node("a"), pod("p", 1)])
    berth.start()
    eventually(lambda: (berth.used("a"), berth.used("elsewhere")) == (0, 1000))


@pytest.mark.parametrize("lands", [True, False], ids=["reply lost", "request lost"])
def test_a_binding_with_an_unknown_outcome_keeps_its_room(cluster, berth, on_binding, lands):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "x"}}}
    repelling = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.create(node("a"))
    berth.start()

    def lose(send):
        if lands:
            send()
        return [Reply(0)]

    with berth.holding("pods"):
        cluster.create_all(pod(name, labels={"app": "x"}, affinity=repelling) for name in "pq")
        eventually(lambda: berth.status().queues["pods"].active == 2)
        on_binding(lose)
        with berth.holding("ingest:pods"):
            assert "1 to be retried" in berth.answer("pods")
            [holder] = [hold.pod.name for hold in berth.snapshot().holds.values()]

    eventually(lambda: cluster.node_of(holder))
    assert "anti-affinity" in eventually(lambda: refusal(cluster, "q" if holder == "p" else "p"))
    assert list(cluster.placements()) == [holder]


def test_a_lasting_refusal_of_the_binding_is_reported_and_frees_the_room(cluster, berth, on_binding):
    on_binding(lambda send: [Reply(403, b'{"message": "denied by policy"}')])
    cluster.create_all([node("a", cpu=1), pod("denied", 1)])
    berth.start(pod_initial_backoff=600, pod_max_backoff=600)
    assert eventually(lambda: refusal(cluster, "denied")) == "binding rejected: denied by policy"
    cluster.create(pod("next", 1))
    assert eventually(lambda: cluster.node_of("next")) == "a"


def test_a_late_refusal_never_overwrites_a_binding(cluster, berth):
    berth.start()
    with berth.holding("refusals"):
        cluster.create(pod("p"))
        eventually(lambda: berth.status().queues["refusals"].active)
        with berth.holding("ingest:pods"):
            cluster.bind("p", "a")
            conflicts = cluster.requests("PATCH", "pods", code="409")
            berth.answer("refusals")
            assert cluster.requests("PATCH", "pods", code="409") == conflicts + 1
    assert cluster.condition("Pod", "p", "PodScheduled")["status"] == "True"


def test_a_refusal_whose_message_is_unchanged_writes_nothing(cluster, berth):
    cluster.create_all([node("a", cpu=1), pod("p", 2)])
    berth.start()
    eventually(lambda: refusal(cluster, "p"))
    with berth.holding("pods", "refusals"):
        cluster.patch("Pod", "p", {"metadata": {"labels": {"wakes": "it"}}})
        eventually(lambda: berth.status().queues["pods"].active)
        assert berth.answer("pods") == "1 refused"
        assert berth.status().queues["refusals"].active == 0


def test_a_pod_that_is_being_deleted_is_skipped(cluster, berth):
    doomed = pod("doomed")
    doomed["metadata"]["finalizers"] = ["example.com/wait"]
    cluster.create_all([node("a"), doomed])
    cluster.delete("Pod", "doomed")
    cluster.create(pod("next"))
    berth.start()
    eventually(lambda: cluster.node_of("next"))
    assert [hold.pod.name for hold in berth.snapshot().holds.values()] == ["next"]


@pytest.mark.parametrize(("status", "is_kept"), [(NO_ANSWER, True), (429, False)])
def test_a_stop_keeps_the_lease_only_if_a_binding_may_still_land(
    cluster, berth, monkeypatch, status, is_kept
):
    attempt = Api._write_within

    async def failing(api, call, *rest, **named):
        return Reply(status) if call.path.endswith("/binding") else await attempt(api, call, *rest, **named)

    monkeypatch.setattr(Api, "_write_within", failing)
    cluster.create_all([node("a"), pod("p")])
    berth.start(lease_duration=600)
    eventually(lambda: berth.status().queues["pods"].backing_off)
    berth.stop()
    release(berth.settings)
    assert bool(cluster.get("Lease", "berth-berth", "kube-system")["spec"].get("holderIdentity")) == is_kept
