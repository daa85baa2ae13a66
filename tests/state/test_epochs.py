import pytest

from state import epochs
from state.connection import connect
from state.epochs import StaleEpoch, Superseded, delete_retired
from state.store import Store
from tests.support.desk import Desk


def test_replicas_share_an_epoch_and_prefixes_do_not(redis):
    assert Store(redis, "berth").epoch == Store(redis, "berth").epoch != Store(redis, "other").epoch


def test_a_restart_from_a_dump_ends_the_epoch_for_whoever_reconnects(redis_url, redis_server):
    redis = connect(redis_url, "berth")
    store = Store(redis, "berth")
    dump = redis.hgetall("berth:epoch")
    redis_server.restart()
    with connect(redis_url, "unrelated") as other:
        other.hset("berth:epoch", mapping=dump)
    redis.connection_pool.disconnect()
    with pytest.raises(StaleEpoch):
        store.count({"anything": 1})


def test_a_newer_schema_rebuilds_and_fences_older_workers(redis, monkeypatch):
    old = Store(redis, "berth")
    with monkeypatch.context() as newer:
        newer.setattr(epochs, "SCHEMA", epochs.SCHEMA + 1)
        assert Store(redis, "berth").epoch != old.epoch
    with pytest.raises(StaleEpoch):
        old.count({"anything": 1})
    with pytest.raises(Superseded, match="upgrade"):
        Store(redis, "berth")


def test_an_ended_epochs_keys_are_deleted_and_the_live_ones_kept(redis):
    Desk(redis).open_gate().store.end_epoch()
    live = Desk(redis).open_gate().store
    delete_retired(redis, "berth")
    assert {key.split(":")[1] for key in redis.scan_iter()} == {"epoch", "epochs", live.epoch}
    assert redis.exists(live.key("gate"))
