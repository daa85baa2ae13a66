"""Short runs with fixed seeds. `make chaos` plays every fault, many times."""

import pytest

from berth_cli.sandbox import objects
from tests.chaos.checker.picture import holds_true, name_of
from tests.chaos.faults import FAULTS
from tests.chaos.harness import manifests
from tests.chaos.harness.broken import without
from tests.chaos.harness.stage import QUICK, control_plane, staged
from tests.chaos.harness.traps import REQUEST
from tests.chaos.rounds import play
from tests.support.cluster import Cluster
from tests.support.waiting import TIMEOUT, eventually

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


def on(node, pod):
    return pod | {"spec": pod["spec"] | {"nodeSelector": {objects.HOST: node}}}


def is_decided(stage, name):
    pod = stage.look().find("Pod", name)
    return pod and pod["status"].get("conditions")


def race_for_the_last_room(stage, cluster):
    """Two workers choose it. The first one's commit is held until the other's pod is bound."""
    with stage.traps.set(REQUEST, "commit") as trap:
        cluster.create(on("node-0", objects.pod("slow", 3)))
        assert trap.sprung.wait(TIMEOUT)
        cluster.create(on("node-0", objects.pod("quick", 3)))
        eventually(lambda: cluster.node_of("quick"))
    eventually(lambda: cluster.node_of("slow"))


def ask_too_much_of_devices(stage, cluster):
    names = {"node-1": ("share-a", "share-b", "share-c"), "node-2": ("device-a", "device-b")}
    pods = [on(node, manifests.PODS["share"](name, None)) for node in names for name in names[node]]
    cluster.create_all(pods)
    eventually(lambda: all(cluster.node_of(name_of(pod)) for pod in pods))


def start_a_gang_that_is_too_large(stage, cluster):
    cluster.create(objects.job("gang", on("node-3", manifests.JOBS["gang"]("gang", 2, 3)), 2))
    eventually(lambda: is_decided(stage, "gang-0") and is_decided(stage, "gang-1"))


def lose_a_booked_pod(stage, cluster):
    pod = on("node-4", objects.pod("", 4, consumes="booked"))
    cluster.create(objects.pod_template("whole", 4, nodeSelector=pod["spec"]["nodeSelector"]))
    cluster.create(objects.job("booked", pod))
    cluster.create(objects.request("booked", {"whole": 1}))
    eventually(lambda: cluster.condition("ProvisioningRequest", "booked", "BookingExpired"))
    cluster.create(on("node-4", objects.pod("waiter", 4)))
    eventually(lambda: is_decided(stage, "waiter"))
    cluster.delete("Pod", "booked-0")
    eventually(lambda: is_decided(stage, "booked-1"))


def abandon_an_order(stage, cluster):
    cluster.create(manifests.node_group() | {"data": {"delay": "3600"}})
    cluster.create(manifests.request("pool", manifests.POOL, 1))
    eventually(lambda: stage.checker.seen["orders"])
    cluster.delete("ProvisioningRequest", "pool")


def test_the_checker_catches_a_berth_with_its_protections_taken_out(cluster, tmp_path):
    scenarios = {
        "capacity": race_for_the_last_room,
        "orders": abandon_an_order,
        "shares counters": ask_too_much_of_devices,
        "gangs": start_a_gang_that_is_too_large,
        "replacements": lose_a_booked_pod,
    }
    source = without(" ".join(scenarios).split(), tmp_path)
    settings = {"provider": "sandbox", "booking_record_delay": 0, "lease_duration": TIMEOUT}
    with staged(cluster.sandbox, tmp_path, replicas=1, source=source, **settings) as stage:
        for scenario in scenarios.values():
            scenario(stage, cluster)
        stage.history.catch_up()

    found = sorted(violation.split(": ", 1)[1] for violation in stage.checker.violations)
    assert [each for each in found if "were created" not in each] == [
        "node-0 is over: 6 of 4 cpu",
        "overdraws the capacity of node-1/gpu-0",
        "overdraws the counters of node-2/gpu",
    ]
    assert sorted(each.partition(" {")[0] for each in stage.checker.unfinished()) == [
        "booked-1 has not got the room of the pod that it replaces",
        "gang gang is partly bound: 1 of 2",
        "group pool still has",
    ]


@pytest.mark.parametrize("is_broken", [False, True], ids=["as it is", "without the line"])
def test_the_checker_catches_a_berth_that_passes_over_a_higher_priority(cluster, tmp_path, is_broken):
    """kubernetes/kubernetes#126479: 300 pods with a label each wait, and one that may not preempt."""
    source = without(["line"] * is_broken, tmp_path)
    patient = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "patient"}}
    cluster.create(patient | {"value": 1000, "preemptionPolicy": "Never"})

    def waiting():
        return {name_of(each): each.get("status", {}).get("conditions") for each in stage.look().waiting()}

    with staged(cluster.sandbox, tmp_path, replicas=1 if is_broken else 2, source=source) as stage:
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
            if is_broken:
                break

    assert stage.checker.violations == []
    assert [each.partition(" ")[2] for each in stage.checker.out_of_order] == [
        "passed over urgent-0"
    ] * is_broken
    assert is_broken or all(cluster.node_of(f"urgent-{trial}") for trial in range(3))


def test_room_that_is_kept_for_a_starving_request_stays_kept_when_redis_is_emptied(cluster, tmp_path):
    def is_refused(name):
        return cluster.condition("Pod", name, "PodScheduled").get("status") == "False"

    settings = QUICK | {"keep_room_after": 1, "keep_room_for": 3600}
    with staged(cluster.sandbox, tmp_path, **settings) as stage:
        first, *others = stage.look().objects["Node"]
        cluster.create_all(objects.pod(f"on-{node}", 4, node=node) for node in others)
        cluster.create_all([objects.pod("staying", 1, node=first), objects.pod_template("whole", 4)])
        cluster.create(objects.request("starving", {"whole": 1}))
        redis = stage.redis.primary().client
        eventually(lambda: list(redis.hscan_iter(f"berth:{stage.epoch()}:holds", "nominated/*")))
        cluster.create_all(objects.pod(f"small-{index}", 1) for index in range(3))
        eventually(lambda: is_refused("small-2"))

        redis.flushall()
        cluster.create(objects.pod("after", 1))
        eventually(lambda: cluster.condition("Pod", "after", "PodScheduled"))
        assert all(map(is_refused, ["small-0", "small-1", "small-2", "after"]))
        cluster.delete("Pod", "staying")
        eventually(lambda: holds_true(stage.look().find("ProvisioningRequest", "starving"), "Provisioned"))
