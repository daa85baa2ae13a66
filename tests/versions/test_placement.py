"""What kube-scheduler does by default from 1.35 to 1.37. The expected figures follow its formulas."""

import pytest

from berth.model import server
from berth.model.effective import effective_requests
from berth.model.features import BIND_MOUNT_OPTIONS, HOST_NETWORK_USERS, RESTART_ALL
from berth.model.kinds import SERVER
from berth.model.pod import Pod
from berth.placement.arguments import VolumeBindingArgs
from berth.placement.scores.resources import BalancedAllocation
from berth.placement.scores.storage import StorageUse
from berth_cli.sandbox.objects import node, pod
from tests.support.world import World, stored
from tests.volumes.objects import DRIVER, bound, capacity, claim, csi_driver, storage_class, volume
from tests.volumes.pods import user

RESTARTS = [{"name": "c", "restartPolicyRules": [{"action": "RestartAllContainers"}]}]
OWN_USERS = {"hostNetwork": True, "hostUsers": False}
LACKING = "1 node(s) didn't match Pod's required features"


def world_of(minor, *manifests):
    world = World(*manifests)
    if minor:
        world.snapshot.put_object(SERVER, server.KEY, server.ServerVersion(minor=minor))
    return world


def declaring(name, *features):
    raw = node(name)
    raw["status"]["declaredFeatures"] = list(features)
    return raw


def points(score, world, asker):
    nodes = world.snapshot.nodes
    given = score.points(world.snapshot, Pod.cut(stored(asker)), nodes.present)
    return None if given is None else {name: given[row] for name, row in nodes.row_of.items()}


@pytest.mark.parametrize(
    ("said", "minor"),
    [({"minor": "36"}, 36), ({"minor": "35+"}, 35), ({"minor": "37", "emulationMinor": "35"}, 35)],
)
def test_the_version_is_the_one_that_the_server_behaves_as(said, minor):
    assert server.ServerVersion.cut(said).minor == minor


@pytest.mark.parametrize("minor", [None, 36, 37])
@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        ({"containers": RESTARTS}, RESTART_ALL),
        ({"initContainers": RESTARTS}, RESTART_ALL),
        (OWN_USERS, HOST_NETWORK_USERS),
        ({"containers": [{"volumeMounts": [{"bindMountOptions": ["noexec"]}]}]}, BIND_MOUNT_OPTIONS),
    ],
)
def test_a_pod_is_kept_off_nodes_that_do_not_declare_its_features(minor, spec, feature):
    others = {RESTART_ALL, HOST_NETWORK_USERS, BIND_MOUNT_OPTIONS} - {feature}
    world = world_of(minor, declaring("old", *others))
    assert world.verdict(pod("p", **spec)) == LACKING
    world.put(declaring("new", feature, "Unrelated"))
    assert world.verdict(pod("p", **spec)) == {"new"}
    assert world.verdict(pod("plain", hostUsers=False)) == {"old", "new"}


def test_before_1_36_no_node_need_declare_user_namespaces_on_the_hosts_network():
    world = world_of(35, node("a"))
    assert world.verdict(pod("p", **OWN_USERS)) == {"a"}
    assert world.verdict(pod("p", containers=RESTARTS)) == LACKING


def test_no_pod_is_evicted_for_a_feature():
    world = world_of(36, node("a"), pod("low", 4, node="a"))
    ((_, nominated, victims),) = world.preempt(pod("p", 1, priority=9, **OWN_USERS))
    assert (nominated, victims) == ("", set())


@pytest.mark.parametrize(
    ("asked", "has", "allocated", "reason", "charged"),
    [
        (1, 4, 4, None, 4),
        (1, 4, 1, None, 4),
        (1, 1, 1, None, 1),
        (2, 1, 3, None, 3),
        (8, 4, 4, "Deferred", 8),
        (64, 4, 4, "Infeasible", 4),
    ],
)
def test_a_resize_of_the_whole_pod_is_charged_as_in_1_36(asked, has, allocated, reason, charged):
    spec = {"containers": [{"name": "c"}], "resources": {"requests": {"cpu": str(asked)}}}
    status = {
        "resources": {"requests": {"cpu": str(has)}},
        "allocatedResources": {"cpu": str(allocated)},
        "conditions": [{"type": "PodResizePending", "reason": reason}] if reason else [],
    }
    assert effective_requests(spec | {"nodeName": "a"}, status)[0]["cpu"] == charged * 1000
    assert effective_requests(spec, status)[0]["cpu"] == asked * 1000


@pytest.mark.parametrize(
    ("minor", "expected"),
    [
        (None, {"even": 87, "skewed": 75}),
        (35, {"even": 87, "skewed": 75}),
        (36, {"even": 68, "skewed": 81}),  # from 100 to 87, and from 62 to 75
    ],
)
def test_from_1_36_balance_is_scored_by_how_much_the_pod_improves_it(minor, expected):
    world = world_of(minor, node("even"), node("skewed"), pod("heavy", None, "12Gi", node="skewed"))
    assert points(BalancedAllocation(), world, pod("p", 1)) == expected


def test_a_pod_that_leaves_the_balance_alone_scores_75():
    assert points(BalancedAllocation(), world_of(36, node("a")), pod("p", 1, "4Gi")) == {"a": 75}


def storage(minor):
    return world_of(
        minor,
        node("a"),
        node("b"),
        storage_class(),
        storage_class("fast", DRIVER),
        csi_driver(storageCapacity=True),
        capacity("on-a", "40Gi", on="a"),
        capacity("on-b", "200Gi", on="b"),
        volume("small", "10Gi", on="a"),
        volume("large", "50Gi", on="b"),
        claim("new", "10Gi", "fast"),
        claim("more", "10Gi", "fast"),
        claim("old", "10Gi"),
        *bound("bound"),
    )


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        (["new"], {"a": 75, "b": 95}),
        (["new", "more"], {"a": 50, "b": 90}),
        (["old"], {"a": 0, "b": 80}),
        (["old", "new"], {"a": 0, "b": 80}),
        (["bound"], None),
    ],
)
def test_from_1_37_nodes_with_more_free_storage_score_higher(claims, expected):
    assert points(StorageUse(), storage(37), user("p", *claims)) == expected
    assert points(StorageUse(), storage(36), user("p", *claims)) is None


def test_free_storage_decides_between_equal_nodes_and_a_profile_can_turn_it_round():
    assert [storage(minor).choice(user("p", "new")) for minor in (36, 37)] == ["a", "b"]
    fullest = VolumeBindingArgs.read({"shape": [{"score": 0}, {"utilization": 100, "score": 10}]})
    assert points(StorageUse(fullest), storage(34), user("p", "new")) == {"a": 25, "b": 5}
