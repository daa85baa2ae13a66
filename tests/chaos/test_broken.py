"""For each check: the checker catches a Berth that lacks the protection.

The tests of a class share one Berth, which lacks all their protections. So each test has nodes of its own,
and gives Berth one thing to decide at a time: a race could slip through another test's gap.
"""

import pytest

from berth_cli.sandbox import objects
from tests.chaos.checker.picture import holds_true, name_of, node_of, uid_of
from tests.chaos.harness import manifests
from tests.chaos.harness.broken import PROTECTIONS, without
from tests.chaos.harness.stage import QUICK, staged
from tests.chaos.harness.traps import REQUEST
from tests.support.processes import ROOT
from tests.support.waiting import TIMEOUT, eventually

SETTINGS = QUICK | {"workers": 1, "lease_duration": TIMEOUT, "write_timeout": None}


@pytest.mark.parametrize("name", PROTECTIONS)
def test_each_protection_is_still_in_its_file(name):
    file, right, _ = PROTECTIONS[name]
    assert (ROOT / file).read_text().count(right) == 1


@pytest.fixture(scope="class")
def stage(request, session_cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("broken")
    source = without(request.cls.lacks.split(), directory)
    with staged(session_cluster.sandbox, directory, replicas=1, source=source, **SETTINGS) as stage:
        yield stage
    session_cluster.wipe()


class Scene:
    """One test's part of a stage."""

    def __init__(self, stage, cluster):
        self.stage, self.cluster = stage, cluster
        self._earlier = self._findings()

    def found(self):
        return [each for each in self._findings() if each not in self._earlier]

    def _findings(self):
        self.stage.history.catch_up()
        checker = self.stage.checker
        at_writes = [each.partition(", ")[2] for each in checker.violations]
        return [*at_writes, *checker.out_of_order, *checker.unfinished()]

    def wait(self, kind, name, condition):
        return eventually(lambda: (found := self.stage.look().find(kind, name)) and condition(found))

    def bound(self, name):
        return self.wait("Pod", name, node_of)

    def refused(self, name):
        """And parked, so that only a wake-up has it decided again."""
        uid = self.wait("Pod", name, lambda pod: pod["status"].get("conditions") and uid_of(pod))
        eventually(lambda: '"group"' in self.in_ledger("queue:pods:items", uid))

    def bind(self, pod):
        self.cluster.create(pod)
        self.bound(name_of(pod))

    def refuse(self, pod):
        self.cluster.create(pod)
        self.refused(name_of(pod))

    def book(self, name, node, cpu):
        self.cluster.create(objects.pod_template(name, cpu, nodeSelector={objects.HOST: node}))
        self.cluster.create(objects.request(name, {name: 1}))
        self.wait("ProvisioningRequest", name, lambda request: holds_true(request, "Provisioned"))

    def in_ledger(self, key, field):
        return self.stage.redis.primary().client.hget(f"berth:{self.stage.epoch()}:{key}", field) or ""


@pytest.fixture
def scene(stage, session_cluster):
    return Scene(stage, session_cluster)


def on(node, pod):
    return pod | {"spec": pod["spec"] | {"nodeSelector": {objects.HOST: node}}}


class TestWithoutItsSums:
    lacks = "capacity shares counters gangs replacements line closing"

    def test_room_is_given_twice(self, scene):
        with scene.stage.traps.set(REQUEST, "commit") as trap:
            scene.cluster.create(on("node-0", objects.pod("slow", 3)))
            assert trap.sprung.wait(TIMEOUT)
            quick = scene.cluster.create(objects.pod("quick", 3, node="node-0"))
            eventually(lambda: scene.in_ledger("holds", uid_of(quick)))
        scene.bound("slow")
        assert scene.found() == ["pods/default/slow: node-0 is over: 6 of 4 cpu"]

    def test_a_share_of_a_device_is_given_twice(self, scene):
        for name in ("share-a", "share-b", "share-c"):
            scene.bind(on("node-1", manifests.PODS["share"](name, None)))
        assert scene.found() == ["resourceclaims/default/share-c: overdraws the capacity of node-1/gpu-0"]

    def test_a_counter_is_given_twice(self, scene):
        for name in ("part-a", "part-b"):
            scene.bind(on("node-2", manifests.PODS["device"](name, None)))
        assert scene.found() == ["resourceclaims/default/part-b: overdraws the counters of node-2/gpu"]

    def test_a_gang_starts_in_part(self, scene):
        member = on("node-3", manifests.JOBS["gang"]("gang", 2, 3))
        scene.cluster.create(objects.job("gang", member, 2, parallelism=1))
        scene.bound("gang-0")
        scene.cluster.patch("Job", "gang", {"spec": {"parallelism": 2}})
        scene.refused("gang-1")
        assert scene.found() == [
            "pods/default/gang-0: is bound, though only 1 of its gang's 2 pods were created",
            "gang gang is partly bound: 1 of 2",
        ]

    def test_a_replacement_loses_its_room(self, scene):
        cluster = scene.cluster
        scene.book("seat", "node-4", 4)
        cluster.create(objects.job("seated", on("node-4", objects.pod("", 4, consumes="seat"))))
        scene.wait("ProvisioningRequest", "seat", lambda request: holds_true(request, "BookingExpired"))
        scene.refuse(on("node-4", objects.pod("waiter", 4)))
        # The replacement comes only once the failed pod is gone.
        cluster.patch("Pod", "seated-0", {"metadata": {"finalizers": ["example.com/stay"]}})
        cluster.patch_status("Pod", "seated-0", {"phase": "Failed"})
        scene.bound("waiter")
        cluster.patch("Pod", "seated-0", {"metadata": {"finalizers": None}})
        scene.refused("seated-1")
        assert scene.found() == ["seated-1 has not got the room of the pod that it replaces"]

    def test_a_higher_priority_is_passed_over(self, scene):
        cluster = scene.cluster
        patient = {"metadata": {"name": "patient"}, "value": 1000, "preemptionPolicy": "Never"}
        cluster.create(manifests.priority_class() | patient)
        # A node so large that its pods need no selector, which would excuse them.
        cluster.create(objects.node("large", 64))
        scene.bind(objects.pod("leaving", 64))
        scene.refuse(objects.pod("low", 64))
        scene.refuse(objects.pod("high", 64, priorityClassName="patient"))
        cluster.delete("Pod", "leaving")
        scene.bound("low")
        found = scene.found()
        cluster.delete("Pod", "high")  # while it waits, any replacement is excused
        assert found == ["low passed over high"]

    def test_an_order_is_left_behind(self, scene):
        def missed():
            return cluster.requests("GET", "provisioningrequests", code="404")

        cluster, before = scene.cluster, scene.stage.checker.seen["orders"]
        cluster.create(manifests.node_group() | {"data": {"delay": "3600"}})
        cluster.create(manifests.request("pool", manifests.POOL, 1))
        eventually(lambda: scene.stage.checker.seen["orders"] > before)
        earlier = missed()
        cluster.delete("ProvisioningRequest", "pool")
        eventually(lambda: missed() > earlier + 1)  # so one whole attempt has known that the request is gone
        found = scene.found()
        cluster.delete("ConfigMap", manifests.POOL, "kube-system")  # or Berth keeps trying
        assert [each.partition(" {")[0] for each in found] == ["group pool still has"]
