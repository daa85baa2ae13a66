"""Which replica's settings a ledger has, one proposal at a time."""

import inspect
import re

import orjson
import pytest

from berth.policy.requests.terms import serves
from berth.settings import Settings
from state import bookings, ingest, orders, vms
from state.fence import admit
from state.ledger_settings import (
    LEDGER_SETTINGS,
    PLACEMENT_SETTINGS,
    Proposal,
    in_force,
    with_running_settings,
)
from state.status import read_status
from state.store import Store
from tests.support.processes import ROOT

OLD, NEW = ("berth",), ("berth", "gpu")


class Ledger:
    def __init__(self, redis):
        self.redis = redis
        self.proposals = {}

    @property
    def store(self):
        return Store(self.redis, "berth")

    @property
    def names(self):
        return in_force(self.store, Settings()).scheduler_names

    def start(self, replica, names=OLD, **settings):
        """Gives the epoch that is live then."""
        self.proposals[replica] = Proposal(Settings(scheduler_names=names, **settings), 8, replica)
        self.renew(replica)
        return self.store.epoch

    def renew(self, *replicas):
        for replica in replicas:
            self.proposals[replica].renew(self.store)

    def stop(self, replica):
        self.proposals.pop(replica).withdraw(self.store)

    def age(self, replica, **earlier):
        """Moves the times in its proposal back by so many milliseconds."""
        proposal = orjson.loads(self.redis.hget("berth:proposals", replica))
        proposal |= {field: proposal[field] - by for field, by in earlier.items()}
        self.redis.hset("berth:proposals", replica, orjson.dumps(proposal))

    def is_admitted(self):
        admit(self.store, self.store.now() + 8)
        return read_status(self.store).may_write


@pytest.fixture
def ledger(redis):
    return Ledger(redis)


def test_a_rolling_update_takes_one_new_epoch_even_if_an_old_replica_restarts(ledger):
    first = ledger.start("old-1")
    assert ledger.start("old-2") == first
    second = ledger.start("new-1", NEW)
    ledger.renew("old-1", "new-1", "old-2")
    ledger.stop("old-1")
    ledger.start("old-3")
    ledger.start("new-2", NEW)
    ledger.stop("old-2")
    ledger.stop("old-3")
    assert (ledger.names, ledger.store.epoch) == (NEW, second)
    assert second != first


def test_a_roll_back_applies_at_once(ledger):
    ledger.start("old")
    ledger.start("new", NEW)
    ledger.stop("old")
    ledger.start("old-again")
    ledger.renew("new")
    assert ledger.names == OLD


@pytest.mark.parametrize("ending", ["stops", "dies"])
def test_settings_go_with_their_last_replica(ledger, ending):
    ledger.start("old")
    ledger.start("new", NEW)
    if ending == "stops":
        ledger.stop("new")
    else:
        ledger.age("new", expires=10_000)
        ledger.renew("old")
    assert ledger.names == OLD
    assert ledger.redis.hkeys("berth:proposals") == ["old"]


def test_old_settings_stay_old_when_redis_is_emptied(ledger):
    ledger.start("old")
    ledger.start("new", NEW)
    ledger.redis.flushall()
    ledger.renew("new", "old")
    assert ledger.names == NEW


def test_settings_that_are_only_written_differently_share_an_epoch(ledger):
    first = ledger.start("one", ("berth", "gpu"))
    assert ledger.start("other", ("gpu", "berth"), booking_duration="600", workers=9) == first


@pytest.mark.parametrize(
    ("change", "waits"),
    [
        ({"names": NEW}, False),
        ({"names": ("gpu",)}, True),
        ({"lease_namespace": "elsewhere"}, True),
    ],
)
def test_an_epoch_that_lacks_a_lease_of_the_last_waits_out_its_writes(ledger, change, waits):
    ledger.start("old")
    assert ledger.is_admitted()
    ledger.start("new", **change)
    assert ledger.is_admitted() != waits


def test_that_wait_outlasts_another_change_and_the_loss_of_redis(ledger):
    ledger.start("old")
    assert ledger.is_admitted()
    ledger.start("new", ("gpu",))
    ledger.start("newer", ("gpu", "tpu"))
    assert not ledger.is_admitted()
    ledger.renew("old")
    ledger.redis.flushall()
    ledger.renew("old")
    assert (ledger.names, ledger.is_admitted()) == (OLD, False)


def test_there_is_no_wait_for_an_epoch_that_stopped_writing_long_ago(ledger):
    ledger.start("old")
    admit(ledger.store, ledger.store.now() - 100)
    ledger.start("new", ("gpu",))
    assert ledger.is_admitted()


def test_every_setting_that_ingest_reads_is_one_of_the_ledgers():
    sources = "".join(map(inspect.getsource, (ingest, bookings, orders, vms, serves)))
    read = set(re.findall(r"\bsettings\.(\w+)", sources))
    assert read - set(LEDGER_SETTINGS) == {"shadow"}  # which has a ledger of its own


def test_a_command_gets_the_running_settings_but_for_those_that_it_tries_out(ledger):
    given = {
        "bin_packing": "cpu=2",
        "preempt_bookings": True,
        "vm_score_peak": 0.3,
        "processor_instance": "x",
    }
    ledger.start("old", vm_score_peak=0.1)
    epoch = ledger.start("new", NEW, **given)
    ledger.renew("old")
    assert with_running_settings(ledger.store, Settings()) == Settings(scheduler_names=NEW, **given)
    tried = with_running_settings(ledger.store, Settings(bin_packing="memory", processor_instance="y"))
    assert (tried.bin_packing, tried.processor_instance) == ((("memory", 1),), "x")
    assert ledger.start("newer", NEW, processor_instance="x") == epoch


def test_a_command_gets_every_setting_that_placement_reads():
    folders = ("placement", "policy/why", "policy/plans")
    sources = "".join(each.read_text() for name in folders for each in (ROOT / "berth" / name).rglob("*.py"))
    assert set(re.findall(r"\bsettings\.(\w+)", sources)) <= {*LEDGER_SETTINGS, *PLACEMENT_SETTINGS}
