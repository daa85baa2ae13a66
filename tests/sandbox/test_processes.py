import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import redis

from berth.errors import UserError
from berth_cli.sandbox import programs
from berth_cli.sandbox.process import Process
from berth_cli.sandbox.redis_server import RedisServer, redis_program
from tests.support.processes import ROOT, descendants, running
from tests.support.waiting import eventually

OWNER = """
import time
from berth_cli.sandbox.redis_server import RedisServer
with RedisServer() as server:
    print(server.process.log.parent, flush=True)
    time.sleep(600)
"""


def test_nothing_outlives_an_owner_that_is_killed(tmp_path):
    redis_program()
    owner = Process([sys.executable, "-c", OWNER], tmp_path / "owner.log", cwd=ROOT)
    directory = Path(eventually(owner.output).strip())
    family = descendants(owner.pid)
    assert "redis-server" in [psutil.Process(pid).name() for pid in family]
    assert directory.is_dir()

    psutil.Process(owner.pid).send_signal(signal.SIGKILL)

    eventually(lambda: not running(family) and not directory.exists())
    owner.kill()


def test_a_server_outlives_the_thread_that_started_it_and_restarts_empty_on_its_port():
    with RedisServer() as server, redis.Redis.from_url(server.url) as client:
        client.set("key", 1)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(server.restart).result()
        client.connection_pool.disconnect()
        assert client.get("key") is None


def test_a_program_that_ends_early_is_reported_with_its_last_words(tmp_path):
    process = Process(["sh", "-c", "echo starting; echo bad flag; exit 1"], tmp_path / "tool.log")
    with pytest.raises(UserError, match=r"^tool ended; its last line was: bad flag$"):
        process.wait_until(lambda: False)
    assert process.kill() == 1


@pytest.mark.parametrize(("version", "used"), [("6.0.16", False), ("6.2.0", True), ("10.0.1", True)])
def test_the_redis_on_the_path_is_used_if_recent_enough(tmp_path, monkeypatch, version, used):
    found = tmp_path / "redis-server"
    found.write_text(f"#!/bin/sh\necho Redis server v={version} sha=0\n")
    found.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (redis_program() == found) is used


def test_concurrent_callers_install_once_and_redo_an_interrupted_installation(tmp_path, monkeypatch):
    attempts = []

    async def download(specs, prefix):
        attempts.append(specs)
        (prefix / "bin").mkdir(parents=True)
        if len(attempts) == 1:
            raise UserError("interrupted")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(programs, "_download", download)
    with pytest.raises(UserError):
        programs.install("tool")
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(programs.install, ["tool"] * 8)) == {tmp_path / "berth/tool/bin"}
    assert len(attempts) == 2
