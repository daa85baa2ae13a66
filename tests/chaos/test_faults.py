"""Short runs with fixed seeds. `make chaos` plays every fault, many times."""

import pytest

from berth_cli.sandbox import objects
from tests.chaos.checker.picture import holds_true, name_of
from tests.chaos.faults import FAULTS
from tests.chaos.harness import manifests
from tests.chaos.harness.stage import QUICK, staged
from tests.chaos.rounds import play
from tests.support.waiting import eventually

MIXED = (
    "Binding: killed with its write on the way",
    "reply to commit lost",
    "bells lost",
    "429",
    "Redis emptied amid gangs' Bindings",
    "watcher killed",
    "node recreated",
    "410",
    "worker frozen",
    "member: killed with its write on the way",
    "booking: reply lost",
    "permit: reply lost",
)
WITHOUT_DELETIONS = ("Binding: frozen after its commit", "bells doubled", "5xx", "commit late")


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


def test_freed_room_goes_to_the_higher_priority(cluster, tmp_path):
    """kubernetes/kubernetes#126479: 300 pods with a label each wait, and one that may not preempt."""
    patient = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "patient"}}
    cluster.create(patient | {"value": 1000, "preemptionPolicy": "Never"})

    def waiting():
        return {name_of(each): each.get("status", {}).get("conditions") for each in stage.look().waiting()}

    with staged(cluster.sandbox, tmp_path) as stage:
        nodes = list(stage.look().objects["Node"])
        cluster.create_all(objects.pod(f"on-{node}", 4, node=node) for node in nodes)
        cluster.create_all(
            objects.pod(f"low-{index}", 4, labels={"index": str(index)}) for index in range(300)
        )
        for trial, node in enumerate(nodes[:3]):
            cluster.create(objects.pod(f"urgent-{trial}", 4, priorityClassName="patient"))
            count = len(eventually(lambda: all((found := waiting()).values()) and found))
            cluster.delete("Pod", f"on-{node}")
            eventually(lambda count=count: len(waiting()) < count)

    assert stage.checker.violations == []
    assert stage.checker.out_of_order == []
    assert all(cluster.node_of(f"urgent-{trial}") for trial in range(3))


def test_room_that_is_kept_for_a_starving_request_stays_kept_when_redis_is_emptied(cluster, tmp_path):
    def is_refused(name):
        return cluster.condition("Pod", name, "PodScheduled").get("status") == "False"

    settings = QUICK | {"keep_room_after": 1, "keep_room_for": 3600}
    with staged(cluster.sandbox, tmp_path, **settings) as stage:
        first, *others = stage.look().objects["Node"]
        cluster.create_all(objects.pod(f"on-{node}", 4, node=node) for node in others)
        cluster.create_all([objects.pod("staying", 1, node=first), objects.pod_template("whole", 4)])
        redis = stage.redis.primary().client
        # Kinds are not ordered against each other, so the request could overtake these pods.
        eventually(lambda: redis.hlen(f"berth:{stage.epoch()}:holds") > len(others))
        cluster.create(objects.request("starving", {"whole": 1}))
        eventually(lambda: list(redis.hscan_iter(f"berth:{stage.epoch()}:holds", "nominated/*")))
        cluster.create_all(objects.pod(f"small-{index}", 1) for index in range(3))
        eventually(lambda: all(is_refused(f"small-{index}") for index in range(3)))

        redis.flushall()
        cluster.create(objects.pod("after", 1))
        eventually(lambda: cluster.condition("Pod", "after", "PodScheduled"))
        assert all(map(is_refused, ["small-0", "small-1", "small-2", "after"]))
        cluster.delete("Pod", "staying")
        eventually(lambda: holds_true(stage.look().find("ProvisioningRequest", "starving"), "Provisioned"))
