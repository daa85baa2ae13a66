"""Short runs with fixed seeds. `make chaos` plays every fault, many times."""

import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.harness import manifests
from tests.chaos.harness.stage import QUICK, control_plane, staged, without_capacity_check
from tests.chaos.harness.traps import REQUEST
from tests.chaos.rounds import play
from tests.support.cluster import Cluster
from tests.support.processes import ROOT
from tests.support.waiting import TIMEOUT, eventually

MIXED = (
    "Binding: killed with its write on the way",
    "reply to commit lost",
    "bells lost",
    "429",
    "failover: primary lives on",
    "watcher killed",
    "node recreated",
    "410",
    "Redis out of memory",
    "worker frozen",
    "webhook refuses Bindings",
    "Binding: reply lost",
    "booking: reply lost",
    "permit: reply lost",
)
WITHOUT_DELETIONS = ("Binding: frozen after its commit", "bells doubled", "5xx", "commit late")


@pytest.fixture(scope="module")
def sandbox():
    with control_plane() as started:
        yield started


@pytest.fixture(scope="module")
def session_cluster(sandbox):
    client = Cluster(sandbox)
    yield client
    client.close()


@pytest.mark.parametrize(
    ("names", "deletions"), [(MIXED, True), (WITHOUT_DELETIONS, False)], ids=["mixed", "no deletions"]
)
def test_under_faults_nothing_is_given_twice_or_left_waiting(cluster, tmp_path, names, deletions):
    with staged(cluster.sandbox, tmp_path, seed=1, deletions=deletions, **QUICK) as stage:
        # Whatever the load draws, spread and affinity each have a pair that could break them.
        cluster.create_all(
            manifests.PODS[sort](f"{sort}-{letter}", None) for sort in ("spread", "friend") for letter in "ab"
        )
        outcome = play(stage, [FAULTS[name] for name in names], 1, deletions=deletions, report=print)
    assert outcome.problems == [], f"the replicas' logs are in {tmp_path}"
    assert outcome.struck.keys() == set(names)
    assert stage.checker.seen["Bindings"]


@pytest.mark.parametrize("is_broken", [False, True], ids=["as it is", "without the capacity check"])
def test_the_checker_catches_a_commit_that_does_not_recheck_capacity(cluster, tmp_path, is_broken):
    """Two workers choose the last room. The first one's commit is held until the other's pod is bound."""
    source = without_capacity_check(tmp_path) if is_broken else ROOT
    slow, quick = (manifests.PODS["plain"](name, "3") for name in ("slow", "quick"))
    for pod in (slow, quick):
        pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "node-0"}

    with staged(cluster.sandbox, tmp_path, replicas=1, source=source, lease_duration=TIMEOUT) as stage:
        with stage.traps.set(REQUEST, "commit") as trap:
            cluster.create(slow)
            assert trap.sprung.wait(TIMEOUT)
            cluster.create(quick)
            eventually(lambda: cluster.node_of("quick"))
        eventually(lambda: cluster.condition("Pod", "slow", "PodScheduled"))
        stage.history.catch_up()

    found = [violation.partition(", ")[2] for violation in stage.checker.violations]
    assert found == (["pods/default/slow: node-0 is over: 6 of 4 cpu"] if is_broken else [])
