"""Berth's own processes are killed, frozen and restarted."""

import time
from functools import partial

from berth.settings import Lane
from tests.chaos.faults.fault import API, PAST_LEASES, REDIS, Fault, provoked
from tests.chaos.harness.fleet import PARTS, frozen, kill
from tests.chaos.harness.traps import REPLY, REQUEST

COMMITS = {"Binding": "commit", "booking": "book", "permit": "grant", "member": "start_gangs"}
"""The script that precedes each sort of write."""
_WATCHING = ("watcher", "replica")
STEPS = {
    "before its commit": (REQUEST, COMMITS.get),
    "after its commit": (REPLY, COMMITS.get),
    "with its write on the way": (REQUEST, str),
    "after its write": (REPLY, str),
}


def killed(part, stage, dice):
    pids = stage.fleet.processes(dice.randrange(2), part)
    kill(pids)
    time.sleep(dice.uniform(0, 1))
    stage.fleet.revive()
    return bool(pids)


def frozen_past_leases(part, stage, dice):
    pids = stage.fleet.processes(dice.randrange(2), part)
    with frozen(pids):
        time.sleep(PAST_LEASES)
    return bool(pids)


def lane_lost(lane, stage, dice):
    """In every replica at once. Its processes stand still past their leases, and are then killed."""
    pids = stage.fleet.lane(lane)
    with frozen(pids):
        time.sleep(PAST_LEASES)
        kill(pids)
    return bool(pids)


def stopped_at(promise, step, freezes, stage, dice):
    """The process, or its whole replica. A held request still arrives afterwards, half of the time."""
    when, name = STEPS[step]
    is_whole, arrives = dice.random() < 0.1, dice.random() < 0.5
    with stage.traps.set(when, name(promise)) as trap:
        if not provoked(stage, promise, trap.sprung.is_set):
            return False
        index, pid = stage.fleet.sender(trap.port)
        if pid is None:
            return False
        pids = stage.fleet.processes(index, "replica") if is_whole else {pid}
        if freezes:
            with frozen(pids):
                time.sleep(PAST_LEASES)
        else:
            kill(pids)
            (trap.let_go if arrives else trap.drop)()
            time.sleep(0.2)
    stage.fleet.revive()
    return True


def rolling_restart(stage, dice):
    for index in range(2):
        replica = stage.fleet.ready(index)
        assert replica.stop() == 0, "a replica did not end cleanly on SIGTERM"
        stage.fleet.ready(index)
    return True


FAULTS = [
    *(Fault(f"{part} killed", {part}, partial(killed, part), halts=part in _WATCHING) for part in PARTS),
    *(
        Fault(
            f"{part} frozen",
            {part},
            partial(frozen_past_leases, part),
            stalls=part != "watcher",
            halts=part in _WATCHING,
        )
        for part in PARTS
    ),
    *(
        Fault(
            f"{promise}: {'frozen' if freezes else 'killed'} {step}",
            {promise},
            partial(stopped_at, promise, step, freezes),
            rarity=2,
            stalls=freezes,
        )
        for promise in COMMITS
        for step in STEPS
        for freezes in (False, True)
    ),
    *(
        Fault(f"{lane} lane lost", {REDIS, "worker"}, partial(lane_lost, lane), rarity=2, halts=True)
        for lane in Lane
    ),
    # A replica does not start while a server is away, and does not end cleanly if it is killed meanwhile.
    Fault("rolling restart", {API, REDIS, *PARTS, *COMMITS}, rolling_restart, rarity=3),
]
