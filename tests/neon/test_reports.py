"""Faults reported against Neon's scheduler, by issue number. Migration, scores and replicas have theirs."""

import threading
from contextlib import ExitStack

import pytest

from berth.kube.api import Api, Reply
from berth.model.kinds import PODS
from berth_cli.sandbox.agent import Agent, Size
from berth_cli.sandbox.objects import ZONE, namespace, node, pod, runner_pod, vm
from state import feeds, ledger
from tests.flow.test_binding import first, on_binding  # noqa: F401 (a fixture)
from tests.neon.objects import MOVABLE, scaling
from tests.support.waiting import eventually

EMPTY = {"Total": 4, "Reserved": 0, "Committed": 0, "Migrating": 0, "Watermark": 3.6, "Buffer": 0}


def relist_pods(berth):
    store = berth.host.store()
    begun = int(store.redis.hget(store.key("feed:pods"), "begun"))
    feeds.want_list(store, PODS, begun)
    eventually(lambda: berth.snapshot().lists["pods"] > begun)


def test_851_a_backlog_of_runners_whose_vms_are_gone_costs_no_list(neon, cluster, berth):
    cluster.create(node("a"))
    neon.start()
    with berth.holding("ingest:pods"):
        machines = cluster.create_all(vm(f"vm{index}") for index in range(50))
        cluster.create_all(runner_pod(machine, node="a") for machine in machines)
        for index in range(50):
            cluster.delete("Pod", f"vm{index}-runner")
            cluster.delete("VirtualMachine", f"vm{index}")
    cluster.create(pod("new", 4))
    eventually(lambda: cluster.node_of("new"))
    assert neon.cpus() == 4
    assert berth.snapshot().lists["virtualmachines"] == 1


def test_863_late_vm_events_cost_no_refusal_and_no_charge_is_missed(neon, cluster, berth):
    cluster.create(node("a"))
    neon.start()
    with berth.holding("ingest:virtualmachines"):
        neon.run(vm("bound", 2), node="a")
        neon.run(vm("pending", 2))
        eventually(lambda: neon.cpus() == 2 and berth.status().queues["pods"].parked)
    eventually(lambda: cluster.node_of("pending-runner"))
    assert neon.cpus() == 4
    assert "FailedScheduling" not in [each["reason"] for each in cluster.events("pending-runner")]


def test_672_a_relist_names_no_version_so_it_has_the_newest_pod(neon, cluster, berth, monkeypatch):
    begin_read, queries = Api.begin_read, []

    def noting(api, path, params, wait):
        if path == "/api/v1/pods":
            queries.append(params)
        return begin_read(api, path, params, wait)

    cluster.create(node("a"))
    neon.start()
    monkeypatch.setattr(Api, "begin_read", noting)
    neon.run(vm("db"), node="a")
    relist_pods(berth)
    assert ["resourceVersion" in query for query in queries] == [False]
    assert neon.cpus() == 1


def test_136_a_runner_recreated_while_the_watch_was_down_is_charged_once(neon, cluster, berth):
    cluster.create(node("a"))
    neon.run(scaling("db", approved=1), node="a")
    neon.start()
    berth.stop()
    cluster.delete("Pod", "db-runner")
    cluster.delete("VirtualMachine", "db")
    runner = neon.run(scaling("db", 2, approved=2), node="a")
    store = neon.host.store()
    store.redis.hdel(store.key("feed:pods"), "version")  # as after a 410
    berth.start()
    eventually(lambda: berth.snapshot().holds.keys() == {runner["metadata"]["uid"]} and neon.cpus() == 2)
    assert eventually(lambda: Agent(cluster, neon.url, runner).ask(Size(3))) == Size(3)


def test_430_no_event_of_a_burst_is_skipped(neon, cluster, berth):
    cluster.create(node("a"))
    neon.start()
    cluster.create_all(pod(f"p{index}", "10m", node="a") for index in range(200))
    for index in range(0, 200, 2):
        cluster.delete("Pod", f"p{index}")
    listed = {each["metadata"]["uid"] for each in cluster.list("Pod")}
    eventually(lambda: berth.snapshot().holds.keys() == listed)
    assert neon.cpus() == 1


@pytest.mark.parametrize("event_first", [True, False])
def test_435_a_binding_that_lands_but_fails_for_its_caller(neon, cluster, berth, on_binding, event_first):  # noqa: F811
    def lands_but_fails(send):
        if not event_first:
            delays.enter_context(berth.holding("ingest:pods"))
        send()
        if event_first:
            eventually(lambda: berth.status().counts["pods_bound"])
        return [Reply(500)]

    on_binding(lands_but_fails)
    cluster.create(node("a"))
    neon.start()
    with ExitStack() as delays:
        assert neon.agent(neon.run(scaling("db"))).ask(Size(2)) == Size(2)
    eventually(lambda: not any(berth.status().queues["pods"].model_dump().values()))
    assert neon.cpus() == 2


def test_1358_a_runner_bound_from_outside_during_its_attempt_counts_once(neon, cluster, on_binding):  # noqa: F811
    on_binding(first(lambda: cluster.bind("db-runner", "b")))
    cluster.create_all([node("a"), node("b", unschedulable=True)])
    neon.run(scaling("db"))
    neon.start()
    eventually(lambda: (neon.cpus("a"), neon.cpus("b")) == (0, 1))


def test_852_a_vm_outside_its_bounds_is_charged_its_use(neon, cluster, berth):
    cluster.create(node("a"))
    neon.run(scaling("db", "500m", 2, max_cpu="250m", max_slots=1), node="a")
    neon.start()
    assert neon.gauges() == EMPTY | {"Reserved": 0.5, "Committed": 0.5}
    cluster.patch("VirtualMachine", "db", {"spec": {"guest": {"cpus": {"min": 1, "max": 2}}}})
    eventually(lambda: neon.cpus() == 2)
    assert (berth.used("a", "memory"), berth.status().unreadable) == (2 * 2**30, 0)


def test_840_recorded_permits_need_no_buffer_and_no_agent(neon, cluster):
    cluster.create_all([node("a", cpu=8), pod("new", 1)])
    for name in "xy":
        neon.run(scaling(name, approved=1, max_cpu=4), node="a")
    neon.start()
    eventually(lambda: cluster.node_of("new"))
    assert neon.cpus() == 3


def test_555_an_unused_permit_survives_a_rebuild(neon, cluster, berth):
    cluster.create(node("a"))
    runners = [neon.run(scaling(name, approved=1), node="a") for name in "xy"]
    neon.start(lease_duration=2, write_timeout=1)  # so short a Lease may lapse, so every call is retried
    x, y = [neon.agent(runner, permit=Size(1)) for runner in runners]
    late = x.message(Size(1))
    assert eventually(lambda: x.ask(Size(3))) == Size(3)
    berth.lose_redis()
    eventually(lambda: x.send(late))
    assert eventually(lambda: (y.ask(Size(3)), x.ask(Size(3)))) == (Size(1), Size(3))


def test_250_a_node_that_is_over_grants_nothing_and_takes_shrinks(neon, cluster):
    cluster.create(node("a"))
    runners = [neon.run(scaling(name, 3, approved=3), node="a") for name in "xy"]
    x, y = [neon.start().agent(runners[0], Size(3)), neon.agent(runners[1], Size(3))]
    assert neon.gauges()["Reserved"] == 6
    assert (x.ask(Size(4)), y.shrink(Size(2)), neon.cpus()) == (Size(3), Size(2), 5)


def test_671_a_buffered_vm_that_is_deleted_leaves_nothing(neon, cluster, berth):
    cluster.create(node("a"))
    neon.run(scaling("db", max_cpu=3), node="a")
    assert neon.start().gauges() == EMPTY | {"Reserved": 3, "Committed": 3, "Buffer": 2}
    cluster.delete("VirtualMachine", "db")
    cluster.delete("Pod", "db-runner")
    eventually(lambda: neon.gauges() == EMPTY)
    store = berth.host.store()
    eventually(
        lambda: (
            not [
                key for part in ("guests", "runners*", "used:*") for key in store.redis.keys(store.key(part))
            ]
        )
    )


def test_1276_every_scrape_has_every_node_under_its_present_label(neon, cluster):
    def churn():
        for step in range(100):
            cluster.patch("Pod", f"on-{'ab'[step % 2]}", {"metadata": {"labels": {"step": str(step)}}})
        cluster.patch("Node", "a", {"metadata": {"labels": {ZONE: "west"}}})

    def zones():
        found = {(each.labels["node"], each.labels["zone"]) for each in neon.samples()}
        seen.append(sorted(name for name, _ in found))
        return found

    cluster.create_all([node(name, zone="east") for name in "ab"] + [pod(f"on-{n}", node=n) for n in "ab"])
    neon.start(node_metric_labels=f"zone={ZONE}")
    seen, churning = [], threading.Thread(target=churn)
    churning.start()
    eventually(lambda: zones() == {("a", "west"), ("b", "east")})
    churning.join()
    assert seen == [["a", "b"]] * len(seen)


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_1335_a_finished_runner_frees_its_room_once(neon, cluster, berth, phase):
    cluster.create_all([node("a"), pod("waiting", 3)])
    neon.run(scaling("db", 4, approved=4), node="a")
    neon.start()
    eventually(lambda: neon.refusal("waiting"))
    cluster.patch_status("Pod", "db-runner", {"phase": phase})
    eventually(lambda: cluster.node_of("waiting"))
    relist_pods(berth)
    cluster.delete("Pod", "db-runner")
    cluster.create(pod("last", 1))
    eventually(lambda: cluster.node_of("last"))
    assert neon.cpus() == 4


def test_416_a_vm_preempts_a_placeholder_and_placeholders_start_no_migration(neon, cluster, kubelet):
    def placeholder(name):
        return pod(name, 2, namespace="spare", priorityClassName="spare", nodeSelector={ZONE: "east"})

    low = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "spare"}}
    cluster.create_all([low | {"value": -10}, namespace("spare"), node("a", zone="east")])
    neon.start(ignored_namespaces="spare")
    cluster.create_all([placeholder("one"), placeholder("two")])
    eventually(lambda: neon.cpus() == 4)

    neon.run(vm("db", 2, labels=MOVABLE))
    eventually(lambda: cluster.node_of("db-runner"))
    cluster.create_all([node("b"), placeholder("again")])
    assert "Insufficient cpu" in eventually(lambda: neon.refusal("again", "spare"))
    eventually(lambda: neon.gauges("b"))
    neon.await_look_for_moves()
    assert (neon.migrations(), neon.gauges()["Reserved"]) == ({}, 2)


def test_869_a_vm_whose_node_fills_before_its_commit_goes_to_the_other(neon, cluster, berth, monkeypatch):
    commit, filled = ledger.commit, []

    def overtaken(store, owner, position, placements, *more):
        if not filled:
            filled.append(placements[0].hold.node)
            cluster.create(pod("filler", 4, node=filled[0]))
            eventually(lambda: neon.cpus(filled[0]) == 4)
        return commit(store, owner, position, placements, *more)

    monkeypatch.setattr(ledger, "commit", overtaken)
    cluster.create_all([node("a"), node("b")])
    neon.run(vm("db", 3))
    neon.start()
    assert {eventually(lambda: cluster.node_of("db-runner")), *filled} == {"a", "b"}


def test_108_a_vm_smaller_than_a_compute_unit_gets_what_it_asks(neon, cluster):
    cluster.create(node("a"))
    runner = neon.run(scaling("db", max_cpu=1, max_slots=1), node="a")
    agent = Agent(cluster, neon.start().url, runner)
    assert agent.send(agent.message(Size(1, 1)) | {"computeUnit": Size(1, 4).wire}) == Size(1, 1)
