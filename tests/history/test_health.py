"""What `berth status` and the log say of a real Berth."""

import sys

import redis

from berth_cli.sandbox.objects import node
from berth_cli.sandbox.process import Process
from state.history import read_history
from state.presence import read_processes
from state.store import Store
from tests.requests.helpers import QUICK_REBUILD
from tests.support.processes import ROOT
from tests.support.waiting import eventually


def test_status_lists_each_worker_and_the_log_tells_of_an_emptied_redis(
    live, cluster, replicas, redis_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("BERTH_REDIS_URL", redis_url)
    replica = replicas.start(workers=1, scheduler_names="berth,other", **QUICK_REBUILD)
    command = [sys.executable, "-m", "berth_cli", "worker", "--lanes", "search"]
    replicas.append(extra := Process(command, tmp_path / "worker.log", env=replica.env, cwd=ROOT))
    replica.wait_ready()
    eventually(lambda: "1 server, 1 watcher, 2 workers" in live("status").out)
    # So short a Lease may lapse for a moment.
    report = eventually(lambda: (data := live("status", "-o", "json").data)["state"] == "ready" and data)
    assert (report["schedulerNames"], report["shadow"]) == (["berth", "other"], None)
    assert sorted(len(each["lanes"]) for each in report["processes"]) == [0, 0, 1, 4]
    assert extra.stop() == 0
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        eventually(lambda: len(read_processes(Store(client, "berth"))) == 3)
        eventually(lambda: "The ledger is built, and work begins" in replica.output())
        client.flushall()

    eventually(lambda: "The ledger is rebuilt, and work has resumed" in replica.output())
    assert replica.output().count("Redis has lost its data: it was emptied") == 1
    assert "last writes may still land" in replica.output()
    assert "another" not in replica.output()
    rebuilds = live("history", "--topic", "rebuild", "-o", "json").data["items"]
    assert [each["reason"] for each in rebuilds] == ["Rebuilding", "Ready"]


def test_the_commands_say_that_the_ledger_is_being_rebuilt(live, cluster, berth, redis_url, monkeypatch):
    monkeypatch.setenv("BERTH_REDIS_URL", redis_url)
    cluster.create(node("a"))
    berth.start(**QUICK_REBUILD)

    def recorded():
        return [each.reason for each in reversed(read_history(berth.host.store()))]

    eventually(lambda: recorded() == ["Rebuilding", "Ready"])
    with berth.holding("ingest:nodes"):
        berth.host.store().end_epoch()
        eventually(lambda: berth.status().replicas)
        status = live("status")
        assert (status.code, status.out.split()[:2]) == (1, ["Berth:", "rebuilding"])
        assert "The last epoch lost its Lease" in status.out
        for command in ("nodes", "pods"):
            assert "Berth is rebuilding its ledger" in live(command).err
    eventually(lambda: recorded() == ["Rebuilding", "Ready"] * 2)
