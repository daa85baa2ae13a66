"""Berth serves `default-scheduler` only while kube-scheduler does not."""

import pytest
import yaml

import workers.guard
from berth.kube.api import Api
from berth.settings import Settings
from berth_cli.sandbox.kube_scheduler import kube_scheduler
from berth_cli.sandbox.objects import node, pod
from state import standing_back
from state.connection import connect
from state.status import read_status
from state.store import Store
from tests.deploy.helm import as_service_account, render
from tests.gangs.objects import gang, gpu_node, gpu_pod
from tests.support.waiting import eventually
from tests.switching.lease import THEIRS, WHERE, release, renew
from workers.guard import Guard

BOTH = {"scheduler_names": "berth,default-scheduler"}
HIGH = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "high"},
    "value": 9,
}


@pytest.fixture
def store(redis_url):
    with connect(redis_url, "berth") as redis:
        yield Store(redis, "berth")


def stands_back(store):
    return bool(standing_back.yielded_names(store, Settings(**BOTH)))


class Looker:
    """One watcher's guard, on a clock of the test's."""

    def __init__(self, api, store):
        self.now, self.store = 0, store
        self.guard = Guard(api, lambda: self.now)

    def serves_at(self, now):
        self.now = now
        stood_back = int(self.store.redis.hget(self.store.key("marks"), "stood-back") or 0)
        eventually(lambda: self.store.now() * 1000 > stood_back + 1)
        self.guard.look(self.store)
        return not stands_back(self.store)


@pytest.fixture
def watcher(cluster, store):
    with Api(str(cluster.kubeconfig)) as api:
        yield lambda: Looker(api, store)


def test_it_stands_back_until_it_has_seen_that_there_is_no_lease(store, watcher):
    assert stands_back(store)
    assert watcher().serves_at(0)


@pytest.mark.parametrize("skew", [-86400, 0, 86400])
def test_a_lease_lapses_by_berths_clock_alone(cluster, watcher, skew):
    renew(cluster, duration=15, skew=skew)
    first = watcher()
    assert not first.serves_at(0)
    renew(cluster, duration=15, skew=skew)
    assert [first.serves_at(each) for each in (30, 50, 50.1)] == [False, False, True]
    renew(cluster, duration=15, skew=skew)
    assert not first.serves_at(51)


def test_a_standby_has_time_to_take_a_released_lease(cluster, watcher):
    release(cluster)
    first = watcher()
    assert [first.serves_at(each) for each in (0, 5, 5.1)] == [False, False, True]


def test_a_deleted_lease_is_waited_out(cluster, watcher):
    renew(cluster, duration=15)
    first = watcher()
    assert not first.serves_at(0)
    cluster.delete("Lease", **WHERE)
    assert [first.serves_at(each) for each in (20, 20.1)] == [False, True]


def test_a_new_replica_goes_by_what_an_older_one_has_waited_out(cluster, watcher):
    renew(cluster, duration=15)
    first, second = watcher(), watcher()
    assert [first.serves_at(0), first.serves_at(21), second.serves_at(0)] == [False, True, True]
    renew(cluster, duration=15)
    assert not second.serves_at(1)


def test_a_slow_look_does_not_undo_a_later_one(store):
    began = store.now()
    assert not standing_back.record(store, began, "1", "")
    assert standing_back.record(store, store.now(), "2", "it is back")
    assert standing_back.record(store, began, "1", "")


def test_without_the_right_to_read_the_lease_it_stands_back(cluster, store, tmp_path):
    with Api(str(as_service_account(cluster, render(), tmp_path))) as api:
        assert not Looker(api, store).serves_at(1000)
    assert (
        "cannot read the Lease kube-system/kube-scheduler" in read_status(store).troubles["default-scheduler"]
    )


def test_it_stands_back_takes_over_and_stands_back_again(cluster, berth, monkeypatch, caplog):
    monkeypatch.setattr(workers.guard, "HANDOVER_SECONDS", 0)
    renew(cluster)
    cluster.create(HIGH)
    low = pod("low", 3, node="a", terminationGracePeriodSeconds=0)
    theirs = [pod("small", **THEIRS), pod("urgent", 2, priorityClassName="high", **THEIRS)]
    cluster.create_all([node("a"), low, pod("ours")])
    berth.start(**BOTH)
    cluster.create_all(theirs)
    epoch = berth.status().epoch

    eventually(lambda: cluster.node_of("ours") and berth.status().queues["pods"].parked == 2)
    berth.wait_idle("pods", "refusals", "preemptions")
    assert cluster.placements().keys() == {"low", "ours"}
    assert not cluster.condition("Pod", "urgent", "PodScheduled")
    assert "kube-scheduler (master-1) holds the Lease" in berth.status().troubles["default-scheduler"]
    assert "Berth stands back" in caplog.text
    assert not berth.status().waiting_for()

    release(cluster)
    eventually(lambda: cluster.placements().keys() == {"small", "urgent", "ours"})
    eventually(lambda: not berth.status().troubles)

    # A pod that has its room, but whose Binding has not been sent, gives the room back.
    with berth.holding("pods.write"):
        cluster.create(pod("late", 1, **THEIRS))
        eventually(lambda: berth.used("a") == 3200)
        renew(cluster)
        eventually(lambda: berth.status().troubles)
    eventually(lambda: berth.used("a") == 2200 and berth.status().queues["pods"].parked == 1)
    assert not cluster.node_of("late")
    assert berth.status().epoch == epoch


def test_a_victim_is_spared_if_kube_scheduler_returns_first(cluster, berth):
    cluster.create(HIGH)
    cluster.create_all([node("a"), pod("low", 3, node="a", terminationGracePeriodSeconds=0)])
    berth.start(**BOTH)
    with berth.holding("preemptions"):
        cluster.create(pod("urgent", 2, priorityClassName="high", **THEIRS))
        eventually(lambda: berth.status().queues["preemptions"].active)
        renew(cluster)
        eventually(lambda: berth.status().troubles)
    berth.wait_idle("preemptions")
    assert cluster.placements() == {"low": "a"}


def test_a_gang_of_that_name_gets_no_room_until_berth_takes_over(cluster, berth, monkeypatch):
    monkeypatch.setattr(workers.guard, "HANDOVER_SECONDS", 0)
    renew(cluster)
    cluster.create_all([gpu_node("a"), *gang("g", 2, **THEIRS), *gang("half", 2, pods=[1], **THEIRS)])
    cluster.create_all(gang("half", 2, pods=[0], node="a", **THEIRS))
    berth.start(**BOTH)
    eventually(lambda: berth.status().queues["gangs"].parked == 2)
    assert berth.used("a", "nvidia.com/gpu") == 1
    release(cluster)
    eventually(lambda: len(cluster.placements()) == 4)


def test_beside_the_real_kube_scheduler_eight_gpus_are_bound_once(cluster, replicas, tmp_path):
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(cluster.kubeconfig)},
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    cluster.create(gpu_node("a", 8))
    with kube_scheduler(cluster.sandbox, config=tmp_path / "config.yaml"):
        eventually(lambda: cluster.find("Lease", **WHERE))
        replica = replicas.start(workers=1, **BOTH).wait_ready()
        cluster.create_all(gpu_pod(f"p{number}", **THEIRS) for number in range(16))
        eventually(
            lambda: all(cluster.condition("Pod", f"p{number}", "PodScheduled") for number in range(16))
        )
        eventually(lambda: 'berth_queue_items{queue="pods",state="parked"} 8.0' in replica.get("/metrics")[1])
        metrics = replica.get("/metrics")[1]
    assert len(cluster.placements()) == 8
    assert "berth_standing_back 1.0" in metrics
    assert 'berth_writes_total{result="ok"} 0.0' in metrics
    assert "Berth stands back, since kube-scheduler" in replica.output()


def test_a_setting_turns_the_guard_off(cluster, berth):
    renew(cluster)
    cluster.create_all([node("a"), pod("theirs", **THEIRS)])
    berth.start(**BOTH, yield_to_kube_scheduler=False)
    assert eventually(lambda: cluster.node_of("theirs")) == "a"
