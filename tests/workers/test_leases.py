import pytest

import workers.leases
from berth.kube.api import Api, ApiError
from berth.kube.leases import Lease, read_lease, write_lease
from berth.settings import Settings
from state.connection import connect
from state.epochs import StaleEpoch
from state.status import read_status
from state.store import Store
from workers.leases import LeaseHolder, ObservedLeases


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def keep(cluster, redis_url):
    """One round of the live epoch's holder. Gives the store."""
    with Api(str(cluster.kubeconfig)) as api, connect(redis_url, "berth") as redis:

        def once(observed, **settings):
            store = Store(redis, "berth")
            redis.hdel(store.key("marks"), "may-write-until")  # so that a renewal is due
            LeaseHolder(Settings(**settings), api, store, observed).keep()
            return store

        yield once


def test_a_new_epoch_waits_out_the_old_lease_counting_from_its_last_renewal(keep, monkeypatch):
    monkeypatch.setattr(workers.leases, "time", clock := Clock())
    observed = ObservedLeases()
    keep(observed).redis.flushall()
    clock.now = 15.9
    assert not read_status(keep(observed)).may_write
    clock.now = 16.1
    assert not read_status(keep(ObservedLeases())).may_write
    assert read_status(keep(observed)).may_write


def test_a_lease_that_went_back_to_an_older_version_ends_the_epoch(keep):
    observed = ObservedLeases()
    store = keep(observed)
    assert keep(observed).is_live()
    observed.unchanged_for(Lease("kube-system", "berth-berth", version=str(10**15)))
    with pytest.raises(StaleEpoch):
        keep(observed)
    assert not store.is_live()


def test_a_renewal_does_not_bring_back_a_lease_deleted_since_it_was_read(keep, cluster, monkeypatch):
    observed = ObservedLeases()
    store = keep(observed)

    def read_just_before_deletion(api, namespace, name):
        lease = read_lease(api, namespace, name)
        cluster.delete("Lease", name, namespace)
        return lease

    with monkeypatch.context() as racing:
        racing.setattr(workers.leases, "read_lease", read_just_before_deletion)
        keep(observed)
    assert not cluster.find("Lease", "berth-berth", "kube-system")
    with pytest.raises(StaleEpoch):
        keep(observed)
    assert not store.is_live()


def test_a_new_epoch_waits_out_a_lease_that_was_deleted_while_another_held_it(keep, cluster, monkeypatch):
    monkeypatch.setattr(workers.leases, "time", clock := Clock())
    keep(ObservedLeases()).redis.flushall()
    observed = ObservedLeases()
    keep(observed)
    cluster.delete("Lease", "berth-berth", "kube-system")
    for clock.now in (10, 25.9):
        assert not read_status(keep(observed)).may_write
    clock.now = 26.1
    assert read_status(keep(observed)).may_write


def test_an_epoch_ends_though_it_missed_the_answer_to_recreating_its_lease(keep, cluster, monkeypatch):
    store = keep(ObservedLeases())
    cluster.delete("Lease", "berth-berth", "kube-system")

    def unanswered(api, lease):
        write_lease(api, lease)
        raise ApiError(504, "timed out")

    with monkeypatch.context() as losing:
        losing.setattr(workers.leases, "write_lease", unanswered)
        keep(ObservedLeases())
    with pytest.raises(StaleEpoch):
        keep(ObservedLeases())
    assert not store.is_live()


def test_several_leases_are_waited_out_together(keep, monkeypatch):
    monkeypatch.setattr(workers.leases, "time", clock := Clock())
    names = {"scheduler_names": ("berth", "gpu")}
    keep(ObservedLeases(), **names).redis.flushall()
    observed = ObservedLeases()
    assert not read_status(keep(observed, **names)).may_write
    clock.now = 16.1
    assert read_status(keep(observed, **names)).may_write


def test_the_time_without_redis_counts_toward_the_old_lease(keep, cluster, monkeypatch):
    monkeypatch.setattr(workers.leases, "time", clock := Clock())
    store, observed = keep(ObservedLeases()), ObservedLeases()  # another replica renewed it last
    with Api(str(cluster.kubeconfig)) as api:
        LeaseHolder(Settings(), api, store, observed).observe()
    store.redis.flushall()
    clock.now = 16.1
    assert read_status(keep(observed)).may_write
