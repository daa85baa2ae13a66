"""For each check: the checker catches a Berth that lacks the protection.

The tests of a class share one Berth, which lacks all their protections. So each test has nodes of its own,
and gives Berth one thing to decide at a time: a race could slip through another test's gap.
"""

from types import MappingProxyType

import pytest

from berth_cli.sandbox import objects
from tests.chaos.checker.liveness import left_waiting
from tests.chaos.checker.picture import MIGRATION, holds_true, name_of, node_of, record_of, uid_of
from tests.chaos.harness import manifests
from tests.chaos.harness.broken import PROTECTIONS, without
from tests.chaos.harness.stage import QUICK, staged
from tests.chaos.harness.traps import REQUEST
from tests.support.processes import ROOT
from tests.support.waiting import TIMEOUT, eventually

PATIENT = manifests.priority_class() | {"metadata": {"name": "patient"}, "preemptionPolicy": "Never"}


@pytest.mark.parametrize("name", PROTECTIONS)
def test_each_protection_is_still_in_its_file(name):
    file, edits = PROTECTIONS[name]
    text = (ROOT / file).read_text()
    assert {right: text.count(right) for right in edits} == dict.fromkeys(edits, 1)


def test_each_protection_is_taken_out_below():
    assert sorted(f"{TestOneBrokenBerth.lacks} {TestAnotherBrokenBerth.lacks}".split()) == sorted(PROTECTIONS)


@pytest.fixture(scope="class")
def stage(request, session_cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("broken")
    source = without(request.cls.lacks.split(), directory)
    settings = QUICK | request.cls.settings
    with staged(session_cluster.sandbox, directory, replicas=1, source=source, **settings) as stage:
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

    def book(self, name, selector):
        """A whole node. Gives its name once Berth has seen the status, since only then can the slot move."""
        self.cluster.create(objects.pod_template(name, 4, nodeSelector=selector))
        uid = uid_of(self.cluster.create(objects.request(name, {name: 1})))
        (node,) = self.wait("ProvisioningRequest", name, lambda request: record_of(request)[0])
        eventually(lambda: "Provisioned" in self.in_ledger("objects:provisioningrequests", uid))
        return node

    def in_ledger(self, key, field):
        return self.stage.redis.primary().client.hget(f"berth:{self.stage.epoch()}:{key}", field) or ""


@pytest.fixture
def scene(stage, session_cluster):
    return Scene(stage, session_cluster)


def on(node, pod):
    return pod | {"spec": pod["spec"] | {"nodeSelector": {objects.HOST: node}}}


class TestOneBrokenBerth:
    lacks = "capacity shares counters gangs replacements line closing"
    settings = MappingProxyType({"workers": 1, "lease_duration": TIMEOUT, "write_timeout": None})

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
        scene.book("seat", {objects.HOST: "node-4"})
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
        cluster.create(PATIENT)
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


class TestAnotherBrokenBerth:
    """It lacks what the tests above rely on."""

    lacks = "resuming waking devices moves migrations victims receipts"
    settings = MappingProxyType({})

    def test_a_rebuild_leaves_a_gang_partly_bound(self, scene):
        """This comes first, since a rebuild would decide again what other tests leave waiting."""
        stage, cluster = scene.stage, scene.cluster
        cluster.create(PATIENT)
        with stage.api.refusing(lambda request: request.path.endswith("/cut-1/binding"), 503):
            cluster.create(objects.job("cut", on("node-0", manifests.JOBS["gang"]("cut", 2, 2)), 2))
            scene.bound("cut-0")
            scene.refuse(on("node-0", objects.pod("rival", 2, priorityClassName="patient")))
            with stage.traps.set(REQUEST, "start_gangs"):  # in case the gang is decided first
                stage.redis.primary().client.flushall()
                scene.bound("rival")
        scene.refused("cut-1")
        assert scene.found() == ["gang cut is partly bound: 1 of 2"]

    def test_what_fits_stays_waiting(self, scene):
        scene.bind(on("node-1", objects.pod("leaving", 4)))
        scene.refuse(on("node-1", objects.pod("parked", 2)))
        earlier = set(left_waiting(scene.stage.look()))
        scene.cluster.delete("Pod", "leaving")
        scene.bind(on("node-1", objects.pod("later", 1)))  # so Berth knows of the room
        assert set(left_waiting(scene.stage.look())) - earlier == {"pod parked fits on node-1"}

    def test_a_device_is_given_twice(self, scene):
        for name in ("device-a", "device-b"):
            scene.bind(on("node-4", manifests.PODS["device"](name, None)))
        assert scene.found() == ["resourceclaims/default/device-b: shares a device with device-a"]

    def test_the_room_of_a_moved_slot_is_given_twice(self, scene):
        def is_the_others_status(request):
            return request.path.endswith("/provisioningrequests/other/status")

        scene.book("own", {objects.ZONE: "zone-2"})
        node = scene.book("other", {objects.ZONE: "zone-2"})
        with scene.stage.api.refusing(is_the_others_status, 503):
            scene.bind(on(node, objects.pod("pinned", 4, consumes="own")))
        scene.wait("ProvisioningRequest", "own", lambda request: holds_true(request, "BookingExpired"))
        scene.wait("ProvisioningRequest", "other", lambda request: node not in record_of(request)[0])
        assert scene.found() == [f"pods/default/pinned: {node} is over: 8 of 4 cpu"]

    def test_the_room_of_a_migration_is_given_twice(self, scene):
        cluster = scene.cluster
        cluster.create_all(objects.node(name) for name in ("from", "to"))
        vm = cluster.create(objects.vm("vm", 3, nodeSelector={objects.HOST: "from"}))
        scene.bound("vm-runner")
        # With no migration object, the load's controller does not end the migration.
        target = on("to", objects.runner_pod(vm, "vm-target"))
        (owner,) = target["metadata"]["ownerReferences"]
        migration = owner | {"kind": MIGRATION, "uid": "uid-migration"}
        target["metadata"]["ownerReferences"] = [owner | {"controller": False}, migration]
        scene.bind(target)
        scene.bind(on("to", objects.pod("beside", 3)))
        assert scene.found() == ["pods/default/beside: to is over: 6 of 4 cpu"]

    def test_a_gang_is_preempted_in_part(self, scene):
        scene.cluster.create(objects.job("prey", on("node-3", manifests.JOBS["gang"]("prey", 2, 2)), 2))
        scene.bound("prey-0")
        scene.bound("prey-1")
        scene.cluster.create(on("node-3", manifests.PODS[manifests.URGENT]("urgent", None)))
        scene.refused("prey-2")  # the victim's replacement
        assert scene.found() == ["gang prey is preempted in part: 1 left"]

    def test_an_order_is_placed_twice(self, scene):
        """This comes last, since Berth goes on ordering."""
        scene.cluster.create(manifests.node_group() | {"data": {"delay": "3600"}})
        scene.cluster.create(manifests.request("pool", manifests.POOL, 1))
        twice = "configmaps/kube-system/pool: has one request's order twice"
        eventually(lambda: twice in scene.found())
