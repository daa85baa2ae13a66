"""What a profile changes. `tests/differential` compares its scores and messages with kube-scheduler's."""

import pytest

from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.profile import profile_of
from berth.policy.why.subjects import why_pods
from berth_cli.sandbox.objects import HOST, ZONE, node, pod, pod_template, request
from state.connection import connect
from tests.differential.clusters import random_node
from tests.differential.dice import Dice
from tests.differential.pods import random_pod
from tests.placement.test_scores import workload
from tests.profiles.configs import off, profile, written
from tests.requests.helpers import answer, ask, recorded, refused
from tests.requests.office import Office
from tests.requests.workloads import workload as kueue_workload
from tests.support.constraints import REQUIRED, expression, liking, near, skew, spread, term
from tests.support.processes import ROOT
from tests.support.waiting import eventually
from tests.support.world import World, stored
from tests.volumes.objects import DRIVER, claim, create, storage_class
from tests.volumes.pods import user

LICENCE = "example.com/licence"
PACKING = profile("packing", NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated"}})
CARELESS = profile("careless", NodeResourcesFit={"ignoredResourceGroups": ["example.com"]})
EVEN = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
ZONED = profile("zoned", PodTopologySpread={"defaultingType": "List", "defaultConstraints": [EVEN]})


def fenced(zone):
    terms = [{"matchExpressions": [expression(ZONE, "In", zone)]}]
    return profile("fenced", NodeAffinity={"addedAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})


def test_pods_that_differ_only_in_their_profile_are_decided_apart(tmp_path):
    nodes = node("a", zone="east"), node("b", zone="east"), node("c", 1, zone="west")
    config = written(tmp_path, PACKING, fenced("west"))
    world = World(*nodes, pod("old", 2, "8Gi", node="b"), scheduler_config=config)
    outcomes = world.place(*(pod(name, 1, "4Gi", scheduler=name) for name in ("berth", "fenced", "packing")))
    assert [each.hold.node for each in outcomes] == ["a", "c", "b"]


def test_why_suggests_a_soft_spread_even_where_the_profiles_default_is_hard(tmp_path):
    world = World(node("a"), workload("Service"), scheduler_config=written(tmp_path, ZONED))
    asker = Pod.cut(stored(pod("p", 1, labels={"app": "web"}, scheduler="zoned", **spread(skew("web")))))
    assert any("ScheduleAnyway" in each for each in why_pods(world.snapshot, world.settings, [asker]).changes)


def test_a_former_plugin_of_kube_scheduler_may_still_be_disabled(tmp_path):
    former = {"schedulerName": "berth", "plugins": {"score": off("NodeResourcesLeastAllocated")}}
    nodes = node("a"), node("b"), pod("old", 2, node="a")
    assert World(*nodes, scheduler_config=written(tmp_path, former)).choice(pod("new", 1)) == "b"


def test_bin_packing_belongs_to_the_default_profile(tmp_path):
    config = written(tmp_path, profile("plain"))
    world = World(node("a"), node("b"), pod("old", 2, node="b"), scheduler_config=config, bin_packing="cpu")
    assert [world.choice(pod("new", scheduler=name)) for name in ("berth", "plain")] == ["b", "a"]


def test_a_profile_without_preemption_evicts_nothing(tmp_path):
    config = written(tmp_path, profile("meek", {"postFilter": off("DefaultPreemption")}))
    world = World(node("a"), pod("old", 4, node="a"), scheduler_config=config)
    assert world.preempt(pod("new", 1, priority=9))[0][1:] == ("a", {"old"})
    [(message, nominated, _)] = world.preempt(pod("new", 1, priority=9, scheduler="meek"))
    assert (nominated, "preemption" in message) == ("", False)


def test_hard_default_constraints_hold_within_a_batch_and_can_be_cured_by_preemption(tmp_path):
    nodes = node("a", 64, zone="east"), node("b", 2, zone="west")
    world = World(
        *nodes, workload("Service"), pod("old", 1, node="b"), scheduler_config=written(tmp_path, ZONED)
    )
    pods = [pod(f"p{index}", 1, labels={"app": "web"}, scheduler="zoned", priority=9) for index in range(5)]
    placed = [each.hold.node for each in world.place(*pods) if hasattr(each, "hold")]
    assert sorted(placed) == ["a", "a", "b"]
    assert world.preempt(pods[-1])[0][1:] == ("b", {"old"})


@pytest.mark.parametrize(("weight", "chosen"), [(0, "b"), (1, "b"), (80, "a")])
def test_a_placed_pods_required_affinity_attracts_by_the_profiles_weight(tmp_path, weight, chosen):
    config = written(tmp_path, profile("mine", InterPodAffinity={"hardPodAffinityWeight": weight}))
    placed = pod("needs", node="a", **near(term("web"))), pod("likes", node="b", **liking(term("web"), 50))
    world = World(node("a"), node("b"), *placed, scheduler_config=config)
    assert world.choice(pod("new", labels={"app": "web"}, scheduler="mine")) == chosen


def test_peers_count_on_a_tainted_node_that_the_profile_lets_a_pod_use(tmp_path):
    config = written(tmp_path, profile("mine", {"filter": off("TaintToleration")}))
    nodes = node("a", 64, taints=[{"key": "spot", "effect": "NoSchedule"}]), node("b")
    world = World(*nodes, pod("peer", node="a", labels={"app": "web"}), scheduler_config=config)
    soft = skew("web", HOST, whenUnsatisfiable="ScheduleAnyway", nodeTaintsPolicy="Honor")
    assert world.choice(pod("new", scheduler="mine", **spread(soft))) == "b"


def test_each_score_reads_only_the_fields_that_it_declares():
    dice, names, applied = Dice(3), [f"n{index}" for index in range(8)], set()
    config = ROOT / "tests/differential/profiles.yaml"
    world = World(*(random_node(dice, name) for name in names), workload("Service"), scheduler_config=config)
    snapshot, present = world.snapshot, world.snapshot.nodes.present
    for index in range(60):
        manifest = random_pod(dice, f"p{index}", names)
        manifest["spec"]["schedulerName"] = dice.choice(("berth", "packing", "ratio", "fenced"))
        whole = Pod.cut(stored(manifest))
        scoring = profile_of(snapshot, whole.shape).scoring
        for score, _ in scoring.alone + scoring.relative:
            unread = Shape.model_fields.keys() - score.reads - {"key", "text", "namespace", "scheduler"}
            bare = whole.shape.changed(**{Shape.model_fields[name].alias: None for name in unread})
            points = score.points(snapshot, whole, present)
            assert str(points) == str(score.points(snapshot, whole._replace(shape=bare), present)), score
            applied |= {type(score)} if points is not None else set()
        world.put(manifest | {"spec": manifest["spec"] | {"nodeName": dice.choice(names)}})
    assert len(applied) == 7  # all but the runner pods' own


def test_an_ignored_resource_is_not_checked_but_is_charged_and_the_rest_is_still_checked(
    cluster, berth, tmp_path
):
    def licensed(name, scheduler, count, cpu=1):
        return pod(name, cpu, resources={LICENCE: count}, scheduler=scheduler)

    cluster.create(node("a", 4, resources={LICENCE: 2}))
    berth.start(scheduler_config=written(tmp_path, CARELESS))
    cluster.create(licensed("first", "careless", 5))
    eventually(lambda: berth.used("a", LICENCE) == 5)
    ask(cluster, "job", 2, template={"resources": {LICENCE: 5}, "scheduler": "careless"})
    answer(cluster, "job")
    cluster.create_all([licensed("strict", "berth", 1), licensed("large", "careless", 1, cpu=2)])
    for name, lacking in (("strict", LICENCE), ("large", "cpu")):
        refused(cluster, name)
        assert f"1 Insufficient {lacking}." in cluster.condition("Pod", name, "PodScheduled")["message"]
    cluster.create(pod("consumer", 1, resources={LICENCE: 5}, scheduler="careless", consumes="job"))
    eventually(lambda: berth.used("a", LICENCE) == 10)
    assert berth.used("a") == 3000


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_workloads_pod_that_is_first_seen_bound_uses_a_slot_without_its_ignored_resource(
    redis_url, tmp_path, is_rebuilt
):
    asks = {"resources": {LICENCE: 1}, "scheduler": "careless"}
    asked = request("job", {"worker": 2})
    asked["metadata"]["ownerReferences"] = [
        {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "name": "train"}
    ]
    with connect(redis_url, "berth") as redis:
        office = Office(
            redis, node("a"), kueue_workload("train"), scheduler_config=written(tmp_path, CARELESS)
        )
        assert office.run(pod_template("worker", 1, **asks), asked).recorded("job") == {"a": 2}
        office.api.put(pod("own", 1, node="a", annotations={"kueue.x-k8s.io/workload": "train"}, **asks))
        if is_rebuilt:
            office.rebuild()
        assert (office.run().recorded("job"), office.cpu("a")) == ({"a": 1}, 2)


def test_a_template_is_booked_by_its_profile_and_a_pod_wakes_when_its_service_goes(cluster, berth, tmp_path):
    cluster.create_all([node("a", 16, zone="east"), node("b", 2, zone="west")])
    service = workload("Service")
    cluster.create(service | {"spec": service["spec"] | {"clusterIP": "None"}})
    berth.start(scheduler_config=written(tmp_path, fenced("west"), ZONED))
    ask(cluster, "job", 2, template={"scheduler": "fenced"})
    answer(cluster, "job")
    assert recorded(cluster, "job") == {"b": 2}
    cluster.create(pod("first", labels={"app": "web"}, scheduler="zoned"))
    eventually(lambda: cluster.node_of("first"))
    cluster.create(pod("second", labels={"app": "web"}, scheduler="zoned"))
    refused(cluster, "second")
    cluster.delete("Service", "web")
    assert eventually(lambda: cluster.node_of("second")) == "a"


def test_a_profile_has_its_own_time_for_volumes_to_be_bound(cluster, berth, tmp_path):
    create(cluster, node("a"), storage_class("fast", DRIVER), claim("x", of="fast"))
    cluster.create(user("p", "x", scheduler="mine"))
    berth.start(scheduler_config=written(tmp_path, profile("mine", VolumeBinding={"bindTimeoutSeconds": 1})))
    refused(cluster, "p")
    assert cluster.condition("Pod", "p", "PodScheduled")["message"].endswith("still unbound after 1 s")


def test_a_changed_file_wakes_parked_pods_and_binds_the_old_replica_too(cluster, replicas, tmp_path):
    cluster.create_all([node("a", zone="east"), pod("p", scheduler="fenced")])
    quick = {"workers": 1, "lease_duration": 2, "write_timeout": 1, "sweep_interval": 0}
    replicas.start(scheduler_config=written(tmp_path, fenced("west")), **quick).wait_ready()
    refused(cluster, "p")
    # The new replica decides nothing itself.
    replicas.start(scheduler_config=written(tmp_path, fenced("east")), lanes="ingest", **quick)
    assert eventually(lambda: cluster.node_of("p")) == "a"
