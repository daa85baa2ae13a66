"""Agents against the real server, ledger and API server."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from berth.kube.api import Api
from berth.model.base import timestamp
from berth.model.hold import nomination_for
from berth.model.kinds import VMS
from berth.model.pod import Pod
from berth_cli.sandbox.agent import Agent, CallFailed, Size, post
from berth_cli.sandbox.objects import namespace, node, pod, runner_pod, vm
from state.ingest import apply_next
from state.nominations import nominate
from tests.neon.objects import APPROVED, ENABLED, REQUESTED, UNIT, scaling, text
from tests.requests.helpers import answer, ask, slots
from tests.support.waiting import eventually
from tests.support.webhook import Webhook
from tests.support.world import stored


def test_a_vm_is_placed_with_a_permit_then_grows_in_whole_units_and_shrinks(neon, cluster):
    cluster.create_all([node("a", cpu=4), pod("other", "2400m", node="a")])
    neon.start()
    runner = neon.run(scaling("db"))
    eventually(lambda: cluster.node_of("db-runner"))
    assert neon.annotations("db") == {APPROVED: '{"vCPUs":1,"mem":"1Gi"}'}
    assert neon.cpus() == 3.4

    agent = neon.agent(runner)
    assert post(neon.url, orjson.dumps(agent.message(Size(2, 3))), "/metrics") == (
        200,
        b'{"permit":{"vCPUs":"1500m","mem":"3Gi"}}',
    )
    assert neon.annotations("db") == {
        UNIT: '{"vCPUs":"250m","mem":"1Gi"}',
        REQUESTED: '{"vCPUs":2,"mem":"3Gi"}',
        APPROVED: '{"vCPUs":"1500m","mem":"3Gi"}',
    }
    assert agent.grow(Size(2, 3)) == Size(1.5, 3)
    assert neon.cpus() == 3.9

    assert agent.shrink(Size(0.5, 1)) == neon.approved("db") == Size(0.5, 1)
    assert neon.cpus() == 2.9


def test_a_call_that_changes_nothing_is_one_script_and_no_api_request(neon, cluster, monkeypatch):
    cluster.create(node("a", cpu=2))
    runner = neon.run(scaling("db", approved=1), node="a")
    agent = neon.start().agent(runner)
    assert agent.grow(Size(3)) == Size(2)
    with neon.host.shared() as runtime:
        scripts, run = [], runtime.store.run
        monkeypatch.setattr(
            runtime.store, "run", lambda lua, **fields: scripts.append(lua) or run(lua, **fields)
        )
    requests = [cluster.requests(verb, "virtualmachines") for verb in ("PATCH", "GET")]

    assert [agent.ask(Size(3)) for _ in range(5)] == [Size(2)] * 5
    assert scripts == ["runner"] * 5
    assert [cluster.requests(verb, "virtualmachines") for verb in ("PATCH", "GET")] == requests


def test_a_call_that_changes_nothing_waits_behind_no_write(neon, cluster, monkeypatch):
    monkeypatch.setattr("workers.agents._THREADS", 1)
    cluster.create(node("a"))
    runners = [neon.run(scaling(name, approved=1), node="a") for name in ("growing", "steady")]
    growing, steady = map(neon.start().agent, runners)
    send, writing, answered = Api.send, threading.Event(), threading.Event()

    def stalled(api, call, **options):
        if call.method == "PATCH":
            writing.set()
            answered.wait()
        return send(api, call, **options)

    monkeypatch.setattr(Api, "send", stalled)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(growing.ask, Size(2))
        try:
            eventually(writing.is_set)
            assert steady.ask(Size(1)) == Size(1)
        finally:
            answered.set()
    assert neon.approved("growing") == Size(2)


def test_a_call_right_after_the_binding_is_answered_before_the_pods_event(neon, cluster, berth):
    cluster.create(node("a"))
    neon.start()
    with berth.holding("pods"):
        ours = neon.run(scaling("ours"))
        eventually(lambda: berth.status().queues["pods"].active and berth.snapshot().objects(VMS))
        with berth.holding("ingest:pods"):
            berth.answer("pods")
            assert Agent(cluster, neon.url, ours).ask(Size(2)) == Size(2)

            bound_by_hand = neon.run(scaling("other", approved=1), node="a")
            assert Agent(cluster, neon.url, bound_by_hand).ask(Size(3)) == Size(2)
    cluster.delete("Pod", "other-runner")
    eventually(lambda: neon.cpus() == 2)


def test_old_vm_and_pod_events_lower_no_permit(neon, cluster, berth):
    cluster.create(node("a"))
    runner = neon.run(scaling("db", approved=1), node="a")
    neon.start()
    with berth.holding("ingest:virtualmachines"):
        cluster.patch_status("VirtualMachine", "db", {"phase": "Running"})
        eventually(lambda: berth.status().feeds["virtualmachines"].lag)
        assert neon.agent(runner).ask(Size(3)) == Size(3)
        apply_next(berth.host.store(), berth.settings, VMS)
        assert neon.cpus() == 3
    cluster.patch("Pod", "db-runner", {"metadata": {"finalizers": ["berth/test"]}})
    cluster.create(pod("late", 2))
    eventually(lambda: neon.refusal("late"))


def test_late_calls_neither_lower_nor_raise_a_permit(neon, cluster):
    cluster.create(node("a"))
    runner = neon.run(scaling("db", approved=1), node="a")
    agent = neon.start().agent(runner)
    keep_one, grow = agent.message(Size(1)), agent.message(Size(3))
    agent.ask(Size(3))
    agent.send(keep_one)
    assert (neon.approved("db"), neon.cpus()) == (Size(3), 3)

    keep_three, shrink = agent.message(Size(3)), agent.message(Size(1))
    agent.ask(Size(1))
    agent.send(keep_three)
    assert (neon.approved("db"), neon.cpus()) == (Size(1), 1)

    agent.ask(Size(3))
    for late in (shrink, grow, keep_one):
        agent.send(late)
        assert (neon.approved("db"), neon.cpus()) == (Size(3), 3)


def test_a_permit_that_the_agent_holds_is_counted_though_the_node_is_then_over(neon, cluster):
    cluster.create_all([node("a"), pod("other", 3, node="a")])
    runner = neon.run(scaling("db", approved=1), node="a")
    assert neon.start().agent(runner, permit=Size(3)).ask(Size(4)) == Size(3)
    assert (neon.approved("db"), neon.cpus()) == (Size(3), 6)


def test_unmet_growth_gets_freed_room_before_a_younger_pod_of_its_priority(neon, cluster, berth):
    cluster.create_all([node("a"), pod("first", 2, node="a"), pod("second", 1, node="a")])
    runner = neon.run(scaling("db", approved=1), node="a")
    agent = neon.start().agent(runner)
    assert agent.ask(Size(3)) == Size(1)
    cluster.create(pod("waiting", 1))
    eventually(lambda: neon.refusal("waiting"))

    with berth.holding("permits"):
        cluster.delete("Pod", "first")
        eventually(lambda: neon.cpus() == 2)
        cluster.create(pod("new", "500m"))
        eventually(lambda: neon.refusal("new"))
    eventually(lambda: neon.approved("db") == Size(3))
    assert agent.ask(Size(3)) == Size(3)

    cluster.delete("Pod", "second")
    eventually(lambda: cluster.node_of("waiting") or cluster.node_of("new"))
    eventually(lambda: not berth.snapshot().nominations and not berth.status().queues["permits"].parked)


@pytest.mark.parametrize("by", ["age", "priority"])
def test_a_pod_that_is_ahead_in_line_gets_freed_room_before_unmet_growth(neon, cluster, by):
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}}
    cluster.create_all(
        [node("a"), pod("leaving", 3, node="a"), urgent | {"value": 9, "preemptionPolicy": "Never"}]
    )
    agent = neon.start().agent(neon.run(scaling("db", approved=1), node="a"))
    if by == "age":
        created = cluster.create(pod("ahead", 1))["metadata"]["creationTimestamp"]
        eventually(lambda: timestamp(time.time()) > created)  # ages are whole seconds
    eventually(lambda: neon.cpus() == 4)
    assert agent.ask(Size(4)) == Size(1)
    if by == "priority":
        cluster.create(pod("ahead", 1, priorityClassName="urgent"))
    cluster.create(pod("behind", 1))
    eventually(lambda: neon.refusal("ahead") and neon.refusal("behind"))

    cluster.delete("Pod", "leaving")
    eventually(lambda: cluster.node_of("ahead") and neon.approved("db") == Size(3))
    assert not cluster.node_of("behind")


def test_a_withdrawn_request_keeps_no_room_and_a_nominees_room_is_not_granted(neon, cluster, berth):
    cluster.create_all([node("a"), pod("other", "2900m", node="a")])
    runner = neon.run(scaling("db", approved=1), node="a")
    agent = neon.start().agent(runner)
    assert agent.ask(Size(2)) == Size(1)
    cluster.create(pod("small", "100m"))
    eventually(lambda: neon.refusal("small"))
    agent.ask(Size(1))
    eventually(lambda: cluster.node_of("small"))

    cluster.delete("Pod", "other")
    eventually(lambda: neon.cpus() == 1.1)
    nominee = Pod.cut(stored(pod("nominee", 2)))
    nominate(berth.host.store(), [nomination_for(nominee.uid, nominee, "a")], 60)
    assert agent.ask(Size(4)) == Size(1.75)
    nominate(berth.host.store(), dropped=[nominee.uid])
    eventually(lambda: neon.approved("db") == Size(3.75))


def test_a_vm_without_a_permit_is_charged_its_maximum_until_that_is_settled(neon, cluster):
    cluster.create(node("a", cpu=32, memory="64Gi"))
    runners = {name: neon.run(scaling(name, max_cpu=4), node="a") for name in ("calls", "fixed", "moves")}
    neon.run(scaling("foreign", scheduler="other"), node="a")
    neon.start()
    assert (neon.gauges()["Reserved"], neon.gauges()["Buffer"]) == (13, 9)

    cluster.patch("VirtualMachine", "calls", {"spec": {"guest": {"cpus": {"max": 6}}}})
    eventually(lambda: neon.cpus() == 15)
    assert neon.agent(runners["calls"], permit=Size(2)).ask(Size(2)) == Size(2)
    assert neon.cpus() == 11
    cluster.patch("VirtualMachine", "fixed", {"metadata": {"labels": {ENABLED: "false"}}})
    eventually(lambda: neon.cpus() == 8)
    migration = {"apiVersion": "vm.neon.tech/v1", "kind": "VirtualMachineMigration", "name": "m", "uid": "m"}
    neon.controller.set_owners("moves-runner", [*runners["moves"]["metadata"]["ownerReferences"], migration])
    eventually(lambda: neon.cpus() == 5)

    neon.run(scaling("later", max_cpu=4), node="a")
    eventually(lambda: neon.cpus() == 9)


def test_placing_a_vm_again_keeps_and_charges_the_permit_that_it_has(neon, cluster):
    cluster.create_all([node("a", cpu=2), node("b", cpu=4)])
    neon.start()
    runner = neon.run(scaling("db", approved=3))
    assert eventually(lambda: cluster.node_of("db-runner")) == "b"
    assert (neon.approved("db"), neon.cpus("b")) == (Size(3), 3)
    neon.agent(runner)
    assert (neon.approved("db"), neon.cpus("b")) == (Size(1), 1)


def test_overcommit_stretches_the_node_but_not_below_the_pods_own_requests(neon, cluster):
    cluster.create(node("a"))
    runner = neon.run(scaling("db", approved=1, overcommit={"cpu": "2"}), node="a", cpu="750m")
    agent = neon.start().agent(runner)
    assert neon.cpus() == 0.75
    assert agent.ask(Size(9)) == Size(8)
    assert (neon.gauges()["Reserved"], neon.gauges()["Committed"]) == (4, 8)


def test_a_fixed_or_foreign_vm_is_told_its_size_and_nothing_is_written(neon, cluster):
    cluster.create(node("a"))
    runners = [neon.run(vm("fixed"), node="a"), neon.run(scaling("foreign", scheduler="other"), node="a")]
    neon.start()
    assert [neon.agent(runner).ask(Size(2, 2)) for runner in runners] == [Size(1, 1)] * 2
    assert neon.annotations("fixed") == neon.annotations("foreign") == {}


def test_growth_overlooks_placeholders(neon, cluster):
    cluster.create_all([node("a"), namespace("spare")])
    cluster.create(pod("placeholder", 3, node="a", namespace="spare"))
    runner = neon.run(scaling("db", approved=1), node="a")
    assert neon.start(ignored_namespaces="spare").agent(runner).ask(Size(5)) == Size(4)
    assert neon.gauges()["Reserved"] == 4


def test_a_vm_recreated_under_its_name_shares_nothing_with_the_old_runner(neon, cluster):
    cluster.create(node("a", cpu=8))
    old = neon.run(scaling("db", approved=1), node="a")
    old_agent = neon.start().agent(old)
    old_agent.grow(Size(2))
    eventually(lambda: '"use":2' in str(cluster.get("Pod", "db-runner")["metadata"]["annotations"]))

    cluster.delete("VirtualMachine", "db")
    new = cluster.create(runner_pod(cluster.create(scaling("db", cpu=3)), "db-again"))
    assert neon.agent(new).ask(Size(4)) == Size(4)
    eventually(lambda: neon.cpus() == 6)
    with pytest.raises(CallFailed, match=r'404: VirtualMachine "default/db" not found'):
        old_agent.ask(Size(1))
    assert neon.approved("db") == Size(4)


def test_what_neons_scheduler_left_unmet_is_granted(neon, cluster):
    cluster.create(node("a"))
    neon.run(scaling("db", approved=1, annotations={UNIT: text(0.5), REQUESTED: text(2)}), node="a")
    neon.start()
    eventually(lambda: neon.approved("db") == Size(2))


def test_growth_leaves_booked_room_and_a_held_permit_moves_the_booking(neon, cluster, berth):
    cluster.create(node("a"))
    runner = neon.run(scaling("db", approved=1), node="a")
    agent = neon.start().agent(runner)
    ask(cluster, "job", 2)
    answer(cluster, "job")
    assert agent.ask(Size(4)) == Size(2)

    cluster.create(node("b"))
    agent.ask(Size(2))
    agent.resize(Size(3))
    eventually(lambda: slots(berth) == {"a": 1, "b": 1})


def attempts(agent, goal):
    """Each call's status or permit, at the real agent's pace: 3 s after a failure, 2 s after a refusal."""
    while agent.permit != goal:
        try:
            yield agent.grow(goal if agent.permit else Size(1))
        except CallFailed as failure:
            yield failure.status
            time.sleep(3)
        else:
            time.sleep(2 * (Size(1) < agent.permit < goal))


def test_an_agent_at_its_own_pace_gets_its_room_and_never_waits_for_mirroring(neon, cluster):
    neon.controller.mirroring = False
    cluster.create_all([node("a"), pod("other", 2, node="a")])
    runner = neon.run(scaling("db"), schedulingGates=[{"name": "berth/test"}])
    calls = attempts(Agent(cluster, neon.start().url, runner), Size(3))
    assert next(calls) == 404

    cluster.patch("Pod", "db-runner", {"spec": {"schedulingGates": None}})
    eventually(lambda: cluster.node_of("db-runner"))
    assert [next(calls), next(calls)] == [Size(1), Size(2)]

    cluster.delete("Pod", "other")
    eventually(lambda: neon.cpus() < 4)
    assert list(calls) == [Size(3)]
    assert APPROVED not in cluster.get("Pod", "db-runner")["metadata"]["annotations"]


def test_a_permit_behind_a_slow_webhook_delays_no_other_and_is_written_in_the_end(neon, cluster):
    cluster.create(node("a"))
    runners = [neon.run(scaling(name, approved=1), node="a") for name in ("slow", "quick")]
    slow, quick = map(neon.start(write_timeout=2).agent, runners)
    with Webhook(cluster.sandbox, "default", "virtualmachines", only="slow") as webhook:
        with pytest.raises(CallFailed):
            slow.ask(Size(2))
        eventually(lambda: len(webhook.held) == 3)  # the agent's write, and a worker's usual and long ones
        assert quick.ask(Size(2)) == Size(2)
        assert neon.approved("slow") == Size(1)
        webhook.release()
        eventually(lambda: neon.approved("slow") == Size(2))
    assert slow.ask(Size(2)) == Size(2)
