"""Migrations on a real API server, with the tests as NeonVM's controller."""

import time

from berth.kube.api import Api, Reply
from berth.model.migration import migration_for
from berth_cli.sandbox.agent import Size
from berth_cli.sandbox.objects import node, pod, vm
from state.history import read_history
from tests.neon.controller import MIGRATION
from tests.neon.objects import MOVABLE, scaling
from tests.support.waiting import eventually

NAME = "schedplugin-db-runner"


def crowd(neon, name="a", machine="db"):
    """A node of 10 CPUs with 9.5 taken, 2 of them by a VM that may move."""
    neon.cluster.create_all([node(name, cpu=10), pod(f"filler-{name}", "7500m", node=name)])
    return neon.run(scaling(machine, 2, 2, approved=2, labels=MOVABLE), node=name)


def test_a_vm_moves_once_another_node_can_take_it_and_is_charged_at_both_ends(neon, cluster):
    runner = crowd(neon)
    cluster.create_all([node("b", cpu=10), pod("blocker", "7500m", node="b")])
    agent = neon.start().agent(runner)
    neon.await_look_for_moves()
    assert not neon.migrations()

    cluster.delete("Pod", "blocker")
    migration = eventually(lambda: neon.migrations()[NAME])
    assert migration["metadata"]["labels"] == {"autoscaling.neon.tech/created-by-scheduler": "true"}
    assert migration["spec"] == {
        "vmName": "db",
        "preventMigrationToSameHost": True,
        "completionTimeout": 3600,
        "incremental": True,
        "autoConverge": True,
        "maxBandwidth": "1Gi",
        "allowPostCopy": False,
    }

    target = neon.controller.begin(migration)
    assert eventually(lambda: cluster.node_of("db-target")) == "b"
    assert (neon.cpus("a"), neon.cpus("b")) == (9.5, 2)
    assert agent.ask(Size(2.5, 2)) == Size(2, 2)

    neon.controller.end(migration, "Succeeded")
    eventually(lambda: not neon.migrations() and neon.approved("db") == Size(2.5, 2))
    eventually(lambda: (neon.cpus("a"), neon.cpus("b")) == (7.5, 2.5))
    assert neon.agent(target, permit=Size(2, 2)).ask(Size(3, 2)) == Size(3, 2)

    def moves():
        entries = read_history(neon.berth.host.store(), topics=["migration"])
        return [(each.reason, each.object.title) for each in entries]

    eventually(lambda: moves() == [("Succeeded", "vm default/db"), ("Started", "vm default/db")])


def test_moves_are_capped_and_the_next_starts_when_one_ends(neon, cluster):
    for name in "abc":
        crowd(neon, name, machine=f"db-{name}")
    cluster.create(node("spare", cpu=32))
    neon.start(max_migrations=2)
    neon.await_look_for_moves()
    first, second = neon.migrations().values()

    neon.controller.begin(first)
    neon.controller.end(first, "Succeeded")
    eventually(lambda: first["metadata"]["name"] not in neon.migrations() and len(neon.migrations()) == 2)
    assert second["metadata"]["name"] in neon.migrations()


def test_a_failing_migration_is_deleted_and_tried_again_ever_later(neon, cluster):
    crowd(neon)
    cluster.create(node("b"))
    neon.start(migration_backoff=0.6)
    uid = eventually(lambda: neon.migrations()[NAME]["metadata"]["uid"])
    for least in (0.6, 1.2):
        failed_at = time.monotonic()
        cluster.patch_status(MIGRATION, NAME, {"phase": "Failed"})
        uid = eventually(lambda old=uid: ({neon.migrations()[NAME]["metadata"]["uid"]} - {old}).pop())
        assert time.monotonic() - failed_at >= least


def test_a_failed_create_is_retried_and_migrating_survives_a_rebuild(neon, cluster, berth, monkeypatch):
    """neondatabase/autoscaling#324"""
    send, faults = Api.send, [Reply(500, b"etcd is busy")]

    def flaky(api, call, **options):
        is_create = call.method == "POST" and call.path.endswith("migrations")
        return faults.pop() if is_create and faults else send(api, call, **options)

    monkeypatch.setattr(Api, "send", flaky)
    crowd(neon)
    cluster.create(node("b"))
    neon.start(migration_backoff=0.1, lease_duration=2, write_timeout=1)
    migration = eventually(lambda: neon.migrations()[NAME])
    told = "cannot move the VM off a: etcd is busy"
    eventually(lambda: told in [each["message"] for each in cluster.events("db")])
    assert neon.gauges()["Migrating"] == 0

    neon.controller.begin(migration)
    eventually(lambda: neon.gauges()["Migrating"] == 2)
    berth.lose_redis()
    assert (neon.gauges()["Migrating"], neon.gauges(resource="mem")["Migrating"]) == (2, 2 * 2**30)
    neon.await_look_for_moves()
    assert neon.migrations()[NAME]["metadata"]["uid"] == migration["metadata"]["uid"]


def test_an_abandoned_migration_frees_only_its_target(neon, cluster):
    """neondatabase/autoscaling#585, #601"""
    cluster.create_all([node("a"), node("b")])
    runner = neon.run(scaling("db", approved=1), node="a")
    agent = neon.start().agent(runner)
    neon.controller.begin(cluster.create(migration_for("default", "db-runner", "db")))
    eventually(lambda: cluster.node_of("db-target"))

    cluster.delete(MIGRATION, NAME)
    neon.controller.release("db-runner")
    cluster.delete("Pod", "db-target")
    eventually(lambda: (neon.cpus("a"), neon.cpus("b"), neon.gauges()["Migrating"]) == (1, 0, 0))
    assert agent.ask(Size(2)) == Size(2)


def test_a_finished_migration_under_the_needed_name_makes_way_and_others_are_kept(neon, cluster):
    """neondatabase/autoscaling#387"""
    old, by_hand = migration_for("default", "db-runner", "db"), migration_for("default", "by-hand", "db")
    by_hand["metadata"]["labels"] = {}
    old_uid = cluster.create(old)["metadata"]["uid"]
    cluster.create(by_hand)
    for name in neon.migrations():
        cluster.patch_status(MIGRATION, name, {"phase": "Succeeded"})
    crowd(neon)
    cluster.create(node("b"))
    neon.start()
    eventually(lambda: neon.migrations()[NAME]["metadata"]["uid"] != old_uid)
    assert "schedplugin-by-hand" in neon.migrations()


def test_a_migration_that_cannot_be_deleted_stops_no_other_and_goes_later(neon, cluster, monkeypatch):
    send, denied = Api.send, {"DELETE"}

    def guarded(api, call):
        return Reply(403) if call.method in denied else send(api, call)

    monkeypatch.setattr(Api, "send", guarded)
    cluster.create(migration_for("default", "stuck", "other"))
    cluster.patch_status(MIGRATION, "schedplugin-stuck", {"phase": "Succeeded"})
    crowd(neon)
    cluster.create(node("b"))
    neon.start()
    eventually(lambda: set(neon.migrations()) == {NAME, "schedplugin-stuck"})
    denied.clear()
    eventually(lambda: set(neon.migrations()) == {NAME})


def test_without_a_vm_that_may_move_nothing_is_queued(neon, cluster, berth):
    cluster.create_all([node("a", cpu=2), node("b")])
    neon.run(vm("db", 2), node="a")
    neon.start()
    assert not any(berth.status().queues["migrations"].model_dump().values())
