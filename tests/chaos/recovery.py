"""Measures how long scheduling pauses after each sort of loss, with default settings.

A pod is created every half second. The figure is the longest that any of them waited for its Binding.
It ends with status 1 if any wait is past its limit.
"""

import argparse
import itertools
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from berth_cli.sandbox import objects
from tests.chaos.checker.picture import name_of
from tests.chaos.faults import redis
from tests.chaos.harness.fleet import frozen
from tests.chaos.harness.stage import control_plane, staged
from tests.chaos.harness.traps import REPLY
from tests.support.waiting import TIMEOUT

_PACE = 0.5
_FROZEN_SECONDS = 25
_NAMES = (f"timed-{number}" for number in itertools.count())


def watching_replica(stage):
    """The one that watches pods, whose loss is felt most."""
    owner = stage.redis.primary().client.hget(f"berth:{stage.epoch()}:feed:pods", "owner")
    return next(index for index, each in enumerate(stage.fleet.replicas) if f"-{each.pid}-" in owner)


def replica_killed(stage, dice):
    stage.fleet.replicas[watching_replica(stage)].kill()


def replica_killed_after_a_commit(stage, dice):
    with stage.traps.set(REPLY, "commit") as trap:
        assert trap.sprung.wait(TIMEOUT)
        stage.fleet.replicas[stage.fleet.sender(trap.port)[0]].kill()


def replica_frozen(stage, dice):
    with frozen(stage.fleet.processes(watching_replica(stage), "replica")):
        time.sleep(_FROZEN_SECONDS)


def redis_restarted(stage, dice):
    stage.redis.primary().server.restart()


REPLICA_LOSSES = {
    "the watching replica is killed": replica_killed,
    "a replica is killed between a commit and its Binding": replica_killed_after_a_commit,
    "the watching replica is frozen": replica_frozen,
}
REDIS_LOSSES = {
    "Redis is emptied": redis.emptied,
    "Redis is restarted": redis_restarted,
    "failover: the primary is killed": redis.primary_killed,
    "failover: the primary lives on": redis.primary_lives_on,
    "failover: the primary is frozen": redis.primary_frozen,
}
LONGEST_WAITS = dict.fromkeys(REPLICA_LOSSES, 20) | dict.fromkeys(REDIS_LOSSES, 30)


def longest_wait(stage, loss):
    """Pods keep coming until the loss is over and one created after that has been bound."""
    waiting, longest, last, due = {}, 0, None, 0
    with ThreadPoolExecutor(1) as thread:
        losing = thread.submit(loss, stage, None)
        while waiting or not last:
            if (not last or last in waiting) and time.monotonic() >= due:
                name, is_over, due = next(_NAMES), losing.done(), time.monotonic() + _PACE
                waiting[name] = time.monotonic()
                stage.sandbox.client.create(objects.pod(name, None))
                last = last or (name if is_over else None)
            for name in waiting.keys() & set(map(name_of, stage.look().bound())):
                longest = max(longest, time.monotonic() - waiting.pop(name))
                stage.sandbox.client.delete("Pod", name)
            assert all(time.monotonic() - since < TIMEOUT for since in waiting.values()), "it never resumed"
            time.sleep(0.05)
        losing.result()
    return longest


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.recovery", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    too_slow = []
    with (
        tempfile.TemporaryDirectory() as logs,
        control_plane() as sandbox,
        staged(sandbox, Path(logs)) as stage,
    ):
        for title, loss in (REPLICA_LOSSES | REDIS_LOSSES).items():
            waits = []
            for _ in range(repeats):
                for index in range(len(stage.fleet.replicas)):
                    stage.fleet.ready(index)
                stage.redis.wait_whole()
                assert not stage.settle()
                waits.append(longest_wait(stage, loss))
            print(f"{title}: {', '.join(f'{each:.1f}' for each in waits)} s", flush=True)
            if max(waits) > LONGEST_WAITS[title]:
                too_slow.append(f"past {LONGEST_WAITS[title]} s: {title}")
        assert not stage.checker.violations
    return "\n".join(too_slow) or 0


if __name__ == "__main__":
    sys.exit(main())
