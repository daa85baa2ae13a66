"""Permits when writes fail, servers die and Redis is lost."""

from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
import redis

from berth.kube.api import Api, Reply
from berth.model.kinds import VMS
from berth_cli.sandbox.agent import Agent, CallFailed, Size
from berth_cli.sandbox.objects import node, pod
from state import ledger
from tests.neon.objects import scaling
from tests.support.waiting import eventually

QUICK_REBUILD = {"lease_duration": 4, "write_timeout": 2}


class Killed(Exception):
    """Stands for the end of the server's process."""


@pytest.fixture
def on_write(monkeypatch):
    """`on_write(step)` has `step(send)` stand in for the next write of a permit."""
    send, steps = Api.send, []

    def intercepted(api, call, **options):
        if steps and call.method == "PATCH" and "/virtualmachines/" in call.path:
            return steps.pop(0)(lambda: send(api, call))
        return send(api, call, **options)

    monkeypatch.setattr(Api, "send", intercepted)
    return steps.append


@pytest.fixture
def agent(neon, cluster):
    cluster.create(node("a"))
    runner = neon.run(scaling("db", approved=1), node="a")
    return neon.start().agent(runner)


def killed(send):
    raise Killed


@pytest.mark.parametrize(
    "fault",
    [lambda send: Reply(0), lambda send: send() and Reply(504), killed],
    ids=["request lost", "reply lost", "server killed before the write"],
)
def test_a_write_of_unknown_outcome_keeps_its_room_and_is_finished(neon, berth, agent, on_write, fault):
    on_write(fault)
    with berth.holding("permits"):
        with pytest.raises(CallFailed, match="500"):
            agent.ask(Size(3))
        assert neon.cpus() == 3
    eventually(lambda: neon.approved("db") == Size(3))

    # The agent never heard of the permit, and no longer wants it.
    assert agent.ask(Size(1)) == Size(1)
    assert (neon.approved("db"), neon.cpus()) == (Size(1), 1)


def test_a_refused_write_frees_its_room_unless_an_earlier_send_may_land(neon, berth, agent, on_write):
    refusal = Reply(403, b'{"message": "denied by a webhook"}')
    with berth.holding("permits"):
        for reply, charged in [(refusal, 1), (Reply(0), 3), (refusal, 3)]:
            on_write(lambda send, reply=reply: reply)
            with pytest.raises(CallFailed, match="500: the API server"):
                agent.ask(Size(3))
            assert neon.cpus() == charged
        neon.cluster.patch_status("VirtualMachine", "db", {"phase": "Running"})
        eventually(lambda: neon.cpus() == 1)


def test_a_shrink_frees_nothing_until_it_is_written(neon, berth, agent, on_write):
    agent.ask(Size(3))
    on_write(lambda send: Reply(0))
    with berth.holding("permits"):
        with pytest.raises(CallFailed):
            agent.ask(Size(1))
        assert neon.cpus() == 3
        assert agent.ask(Size(3)) == Size(3)
    assert (neon.approved("db"), neon.cpus()) == (Size(3), 3)


def test_a_shrink_that_was_written_but_not_answered_is_freed_by_the_next_call(neon, berth, agent, on_write):
    agent.ask(Size(3))
    on_write(lambda send: send() and Reply(504))
    with pytest.raises(CallFailed):
        agent.ask(Size(1))
    eventually(lambda: berth.snapshot().objects(VMS)["default/db"].permit["cpu"] == 1000)
    assert neon.cpus() == 3  # the agent still holds its old permit
    assert agent.ask(Size(1)) == Size(1)
    assert neon.cpus() == 1


def test_a_write_that_meets_a_conflict_is_decided_again(neon, cluster, agent, on_write):
    def overtaken(send):
        cluster.patch("VirtualMachine", "db", {"spec": {"overcommit": {"cpu": "500m"}}})
        return send()

    on_write(overtaken)
    assert agent.ask(Size(3)) == Size(2)
    assert neon.cpus() == 4


def test_a_permit_removed_from_the_vm_is_still_charged_and_is_put_back(neon, cluster, berth, agent):
    agent.ask(Size(3))
    cluster.patch(
        "VirtualMachine", "db", {"metadata": {"annotations": None}, "spec": {"guest": {"cpus": {"max": 2}}}}
    )
    eventually(lambda: not berth.snapshot().objects(VMS)["default/db"].permit)
    assert neon.cpus() == 3
    assert agent.ask(Size(3)) == neon.approved("db") == Size(3)


def test_growth_waits_for_a_commit_that_has_the_turn(neon, berth, agent, monkeypatch):
    store, seen = berth.host.store(), []

    def pause(seconds):
        seen.append(neon.cpus())
        ledger.end_turn(store, "a worker")

    monkeypatch.setattr("state.permits.sleep", pause)
    store.run("turn", owner="a worker", lease_ms=60_000)
    assert agent.ask(Size(2)) == Size(2)
    assert seen == [1]


def test_ten_agents_racing_through_two_replicas_get_exactly_the_room_and_keep_it(neon, cluster, replicas):
    """Also neondatabase/autoscaling#841."""
    cluster.create(node("a", cpu=17, memory="64Gi"))
    both = [replicas.start(workers=1, **QUICK_REBUILD) for _ in range(2)]
    runners = [neon.run(scaling(f"vm{index}")) for index in range(10)]
    eventually(lambda: len(cluster.placements()) == 10)
    for replica in both:
        replica.wait_ready()
    agents = [Agent(cluster, both[index % 2].url, runner) for index, runner in enumerate(runners)]

    def race():
        with ThreadPoolExecutor(10) as threads:
            return list(threads.map(lambda agent: eventually(lambda: agent.ask(Size(4))), agents))

    permits = race()
    assert sum(permit.cpus for permit in permits) == 17
    assert [neon.approved(f"vm{index}") for index in range(10)] == permits

    both[0].kill()
    with redis.Redis.from_url(both[1].env["BERTH_REDIS_URL"]) as client:
        client.flushall()
    cluster.create(pod("new", "250m"))
    assert "Insufficient cpu" in eventually(lambda: neon.refusal("new"))
    for agent in agents:
        agent.url = both[1].url
    assert race() == permits


def test_berth_stands_back_while_neons_scheduler_runs_under_its_name(neon, cluster, berth):
    def scheduler(name, **labels):
        labels |= {"name": "berth"}
        return pod(name, None, node="a", namespace="kube-system", scheduler="other", labels=labels)

    def readiness():
        try:
            return urlopen(f"{neon.url}/readyz").status
        except HTTPError as error:
            return error.read().decode()

    cluster.create_all(
        [node("a"), scheduler("neon"), scheduler("ours", **{"app.kubernetes.io/name": "berth"})]
    )
    agent_pod = neon.run(scaling("db", approved=1), node="a")
    cluster.create(pod("waiting"))
    agent = Agent(cluster, neon.start(wait=False).url, agent_pod)
    eventually(lambda: all(feed.listed for feed in berth.status().feeds.values()))

    cause = "waiting for Neon's scheduler to stop, as it has the same name: pod kube-system/neon\n"
    eventually(lambda: readiness() == cause)  # it may wait for its Lease too at first
    assert berth.answer("pods") == "nothing to do"
    with pytest.raises(CallFailed, match="503"):
        agent.ask(Size(2))

    cluster.delete("Pod", "neon", "kube-system")
    eventually(lambda: cluster.node_of("waiting"))
    assert (readiness(), agent.ask(Size(2))) == (200, Size(2))
