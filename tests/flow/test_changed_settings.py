"""Settings apply to what exists, whether they change by a restart or by a rolling update."""

import pytest

from berth_cli.sandbox.objects import node, pod
from state.connection import plain_client
from tests.flow.steps import binds
from tests.requests.helpers import answer, ask, conditions, refused
from tests.support.waiting import eventually

# A replica that stalls for as long as a Lease lasts loses its say in the settings.
QUICK = {"workers": 1, "lease_duration": 4, "write_timeout": 1}


@pytest.fixture
def redis(redis_url):
    with plain_client(redis_url) as client:
        yield client


def test_a_restart_drops_a_name_and_takes_up_an_earlier_request(cluster, replicas):
    cluster.create(node("small", cpu=1))
    ask(cluster, "earlier", 1)
    cluster.create(pod("waiting", 8, scheduler="gpu"))
    first = replicas.start(scheduler_names="berth,gpu", own_classes_only=True, **QUICK).wait_ready()
    refused(cluster, "waiting")
    first.stop()
    assert conditions(cluster, "earlier") == {}

    cluster.create(node("large", cpu=32))
    replicas.start(**QUICK).wait_ready()
    answer(cluster, "earlier")
    assert binds(cluster, "later", cpu=8) == "large"
    assert not cluster.node_of("waiting")


def test_a_rolling_update_adds_a_name_and_an_abandoned_one_takes_it_away(cluster, replicas, redis):
    cluster.create_all([node("a"), pod("early", scheduler="gpu")])
    old = replicas.start(**QUICK).wait_ready()
    first = redis.hget("berth:epoch", "id")

    new = replicas.start(scheduler_names="berth,gpu", **QUICK).wait_ready()
    epoch = redis.hget("berth:epoch", "id")
    leases = [cluster.get("Lease", f"berth-{name}", "kube-system") for name in ("berth", "gpu")]
    assert epoch != first
    assert [lease["spec"]["holderIdentity"] for lease in leases] == [epoch, epoch]
    assert eventually(lambda: cluster.node_of("early"))
    assert binds(cluster, "during", scheduler="gpu")
    old.wait_ready()  # or Kubernetes could not roll back
    eventually(lambda: "BERTH_SCHEDULER_NAMES=berth,gpu" in old.output())
    assert redis.hget("berth:epoch", "id") == epoch

    new.stop()
    cluster.create(pod("late", scheduler="gpu"))
    assert binds(cluster, "after")
    assert not cluster.node_of("late")
