"""Redis loses data, fills up and fails over, and what passes through it is lost, doubled and late."""

import re
import signal
import time
from functools import partial

from tests.chaos.faults.fault import API, BELLS, EPOCH, PAST_LEASES, REDIS, Fault, a_while, provoked
from tests.chaos.harness.stage import WRITE_TIMEOUT
from tests.chaos.harness.traps import REPLY, REQUEST
from tests.support.waiting import eventually

_SCRIPTS = {
    "commit": "Binding",
    "book": "booking",
    "grant": "permit",
    "start_gangs": "member",
    "move": "move",
    "take": "Binding",
    "settle": "Binding",
    "append": "Binding",
    "ingest": "Binding",
}
"""Each with the sort of promise that makes it run."""


def emptied(stage, dice):
    return stage.redis.primary().client.flushall()


def emptied_under_a_write(stage, dice):
    """The write then commits as late as the API server's timeout allows."""
    promise = dice.choice(("Binding", "booking", "permit", "order"))
    with stage.traps.set(REQUEST, promise) as trap:
        if provoked(stage, promise, trap.sprung.is_set):
            emptied(stage, dice)
            time.sleep(WRITE_TIMEOUT)
        return trap.sprung.is_set()


def emptied_amid_gangs(stage, dice):
    """Only each gang's first pod can be bound, until two gangs are partly bound and the ledger is gone."""
    gangs = set()

    def is_a_later_member(request):
        if found := re.search(r"/pods/(gang-.*)-[1-9]\d*/binding$", request.path):
            gangs.add(found[1])
        return found

    with stage.api.refusing(is_a_later_member, 503):
        provoked(stage, "member", lambda: len(gangs) > 1)
        emptied(stage, dice)
        time.sleep(WRITE_TIMEOUT)
    return bool(gangs)


def emptied_amid_a_move(stage, dice):
    """The first status that is sent after the move is lost, and the others are written."""
    with stage.traps.set(REPLY, "move") as moved:
        if not provoked(stage, "move", moved.sprung.is_set):
            return False
        with stage.traps.set(REQUEST, "booking") as written:
            moved.let_go()
            if written.sprung.wait(PAST_LEASES):
                time.sleep(WRITE_TIMEOUT / 2)
                emptied(stage, dice)
                written.drop()
            return written.sprung.is_set()


def restarted_from_a_stale_dump(stage, dice):
    primary = stage.redis.primary()
    primary.client.save()
    time.sleep(dice.uniform(1, 2))
    primary.server.restart()
    return True


def out_of_memory(stage, dice):
    client = stage.redis.primary().client
    client.config_set("maxmemory", 1)
    a_while(dice)
    return client.config_set("maxmemory", 0)


def full_for_long(stage, dice):
    """Until Berth ends the epoch to make room."""
    client, epoch = stage.redis.primary().client, stage.epoch()
    client.config_set("maxmemory", 1)
    try:
        return eventually(lambda: stage.fleet.revive() or stage.epoch() != epoch)
    finally:
        client.config_set("maxmemory", 0)


def primary_killed(stage, dice):
    stage.redis.wait_whole()
    old = stage.redis.primary()
    old.server.stop()
    stage.redis.wait_replaced(old)
    old.server.start()
    stage.redis.demote(old)
    return True


def primary_lives_on(stage, dice):
    """Only Berth can still reach it, and it stays a primary until Berth has left it of its own accord."""
    stage.redis.wait_whole()
    old = stage.redis.primary()
    old.proxy.admit_only_berth()
    _wait_until_moved(stage, old)
    stage.redis.demote(old)
    old.proxy.admit_all()
    return True


def primary_frozen(stage, dice):
    """Its connections stay open, and say nothing."""
    stage.redis.wait_whole()
    old = stage.redis.primary()
    old.server.process.signal_group(signal.SIGSTOP)
    try:
        _wait_until_moved(stage, old)
    finally:
        old.server.process.signal_group(signal.SIGCONT)
    stage.redis.demote(old)
    return True


def _wait_until_moved(stage, old):
    epoch = stage.redis.other(old).client.hget("berth:epoch", "id")
    new = stage.redis.wait_replaced(old).client

    def has_a_new_ledger():
        live = new.hget("berth:epoch", "id")
        return live != epoch and new.exists(f"berth:{live}:gate")

    eventually(has_a_new_ledger)


def bells_repeated(times, stage, dice):
    rung = []
    with stage.redis.tampering(lambda _, message: rung.append(message) or [message] * times):
        a_while(dice)
    return bool(rung)


def bells_late(stage, dice):
    held = []
    with stage.redis.tampering(lambda *bell: held.append(bell)):
        time.sleep(1)
    time.sleep(dice.uniform(0, PAST_LEASES - 1))
    dice.shuffle(held)
    for lane, message in held:
        stage.redis.primary().client.lpush(lane, message)
    return bool(held)


def reply_lost(script, stage, dice):
    with stage.traps.set(REPLY, script) as trap:
        if provoked(stage, _SCRIPTS[script], trap.sprung.is_set):
            trap.drop()
        return trap.sprung.is_set()


def commit_late(stage, dice):
    """Within its lease, so that only the script's own checks stand between it and room that was taken."""
    with stage.traps.set(REQUEST, "commit") as trap:
        if provoked(stage, "Binding", trap.sprung.is_set):
            for _ in range(3):
                stage.load.provoke("Binding")
                time.sleep(0.5)
        return trap.sprung.is_set()


def _losing_data(name, strike, rarity):
    return Fault(name, {REDIS, EPOCH, BELLS}, strike, rarity, halts=True)


FAULTS = [
    _losing_data("Redis emptied", emptied, 2),
    _losing_data("Redis emptied under a write", emptied_under_a_write, 2),
    Fault("Redis emptied amid gangs' Bindings", {REDIS, EPOCH, BELLS, API}, emptied_amid_gangs),
    Fault("Redis emptied amid a move", {REDIS, EPOCH, BELLS, API}, emptied_amid_a_move, rarity=2),
    _losing_data("Redis full for long", full_for_long, 3),
    _losing_data("Redis restarted from a stale dump", restarted_from_a_stale_dump, 2),
    _losing_data("failover: primary killed", primary_killed, 3),
    _losing_data("failover: primary lives on", primary_lives_on, 3),
    _losing_data("failover: primary frozen", primary_frozen, 3),
    Fault("Redis out of memory", {REDIS, BELLS}, out_of_memory, halts=True),
    Fault("bells lost", {BELLS}, partial(bells_repeated, 0), halts=True),
    Fault("bells doubled", {BELLS}, partial(bells_repeated, 2)),
    Fault("bells late", {BELLS}, bells_late, halts=True),
    Fault("commit late", {REDIS}, commit_late),
    *(Fault(f"reply to {script} lost", set(), partial(reply_lost, script)) for script in _SCRIPTS),
]
