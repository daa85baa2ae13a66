"""WaitForFirstConsumer, from the choice to the Binding, on a real API server and Redis."""

import pytest

from berth.model.kinds import VOLUME_CLAIMS, VOLUMES
from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.objects import node, pod
from tests.flow.steps import refusal
from tests.requests.helpers import QUICK_REBUILD
from tests.support.waiting import eventually
from tests.volumes.controller import (
    CLAIM,
    VOLUME,
    bind_claim,
    claimant,
    finish_binding,
    provision,
    selected_node,
)
from tests.volumes.objects import DRIVER, SELECTED_NODE, claim, create, csi_node, storage_class, volume
from tests.volumes.objects import bound as bound_pair
from tests.volumes.pods import user

NO_VOLUME = "didn't find available persistent volumes to bind"
IDLE = "nothing to do"
SLOW_RETRY = {"pod_initial_backoff": 600, "pod_max_backoff": 600}


@pytest.fixture(autouse=True)
def _two_nodes(cluster):
    create(cluster, node("a"), node("b"), storage_class(), storage_class("fast", DRIVER))


def test_a_pod_keeps_its_room_and_no_worker_until_its_volume_is_bound(cluster, berth):
    create(cluster, volume("v", on="b"), claim("x"), user("p", "x", cpu=3))
    berth.start(workers=1)

    eventually(lambda: claimant(cluster, "v"))
    chosen = cluster.get(VOLUME, "v")
    assert chosen["spec"]["claimRef"]["uid"] == cluster.get(CLAIM, "x")["metadata"]["uid"]
    assert chosen["metadata"]["annotations"] == {"pv.kubernetes.io/bound-by-controller": "yes"}
    cluster.create(pod("plain", 3))
    assert eventually(lambda: cluster.node_of("plain")) == "a"
    assert (cluster.node_of("p"), berth.used("b")) == (None, 3000)

    finish_binding(cluster, "v")
    assert eventually(lambda: cluster.node_of("p")) == "b"


def test_a_waiting_pod_is_woken_by_its_own_claim_and_volume_alone(cluster, berth):
    create(cluster, claim("x", of="fast"), user("p", "x"))
    berth.start()
    eventually(lambda: berth.snapshot().objects(VOLUME_CLAIMS)["default/x"].selected_node)

    def attempt_after(kind, key, change):
        eventually(lambda: berth.answer("pods") == IDLE)
        before = berth.snapshot().objects(kind).get(key)
        change()
        eventually(lambda: berth.snapshot().objects(kind).get(key) != before)
        return berth.answer("pods")

    with berth.holding("pods"):
        assert attempt_after(VOLUME_CLAIMS, "default/y", lambda: create(cluster, claim("y"))) == IDLE
        assert attempt_after(VOLUMES, "w", lambda: create(cluster, volume("w"))) == IDLE
        assert "1 waiting" in attempt_after(VOLUME_CLAIMS, "default/x", lambda: bind_claim(cluster, "x", "v"))
        assert "1 bound" in attempt_after(VOLUMES, "v", lambda: create(cluster, volume("v", claimed_by="x")))


def test_pods_that_share_a_claim_wait_for_one_volume(cluster, berth):
    create(cluster, claim("x", of="fast"), claim("y"), volume("v"), volume("w"))
    create(cluster, user("p", "x", "y"), user("q", "x", "y"))
    berth.start()

    chosen_node = provision(cluster, "x")
    finish_binding(cluster, "v")

    eventually(lambda: cluster.placements() == {"p": chosen_node, "q": chosen_node})
    assert claimant(cluster, "w") is None


def test_a_pod_starts_over_when_the_provisioner_gives_its_node_back(cluster, berth):
    create(cluster, claim("x", of="fast"), user("p", "x"))
    berth.start()
    first = eventually(lambda: selected_node(cluster, "x"))

    cluster.patch("Node", first, {"spec": {"unschedulable": True}})
    eventually(lambda: berth.snapshot().nodes.nodes[berth.snapshot().nodes.row_of[first]].unschedulable)
    cluster.patch(CLAIM, "x", {"metadata": {"annotations": {SELECTED_NODE: None}}})

    second = provision(cluster, "x")
    assert eventually(lambda: cluster.node_of("p")) == second != first
    assert berth.used(first) == 0


def test_a_pod_follows_a_volume_that_was_made_elsewhere(cluster, berth):
    create(cluster, claim("x", of="fast"), user("p", "x"))
    berth.start()
    (other,) = {"a", "b"} - {eventually(lambda: selected_node(cluster, "x"))}

    provision(cluster, "x", on=other)

    assert eventually(lambda: cluster.node_of("p")) == other


def test_a_pod_gives_up_its_room_and_says_why_when_no_volume_comes_in_time(cluster, berth):
    create(cluster, claim("x", of="fast"), user("p", "x"))
    berth.start(volume_bind_timeout=0.5, **SLOW_RETRY)

    eventually(lambda: refusal(cluster, "p") == "binding volumes: default/x still unbound after 0.5 s")
    eventually(lambda: not berth.snapshot().holds)


def test_a_waiting_pod_that_is_deleted_frees_its_room_though_a_finalizer_keeps_it(cluster, berth):
    create(cluster, claim("x", of="fast"), user("p", "x"))
    cluster.patch("Pod", "p", {"metadata": {"finalizers": ["example.com/keep"]}})
    berth.start()
    eventually(lambda: selected_node(cluster, "x"))

    cluster.delete("Pod", "p")

    eventually(lambda: not berth.snapshot().holds)
    assert cluster.node_of("p") is None


def test_a_refused_write_is_reported_on_the_pod(cluster, berth):
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["UPDATE"],
        "resources": ["persistentvolumes"],
    }
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "object.metadata.name != 'frozen'", "message": "it is frozen"}],
    }
    create(cluster, volume("frozen"), claim("x"))
    for kind, spec in (
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", {"policyName": "frozen", "validationActions": ["Deny"]}),
    ):
        header = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind}
        cluster.create(header | {"metadata": {"name": "frozen"}, "spec": spec})

    def is_in_force():
        try:
            cluster.patch(VOLUME, "frozen", {})
        except Refused:
            return True
        return False

    eventually(is_in_force)
    cluster.create(user("p", "x"))
    berth.start(**SLOW_RETRY)

    eventually(lambda: "it is frozen" in refusal(cluster, "p"))
    eventually(lambda: not berth.snapshot().holds)


def test_a_volume_is_not_taken_from_the_claim_of_a_pod_that_ended_before_the_volumes_event(cluster, berth):
    create(cluster, volume("v", on="b"), claim("x"), claim("y"))
    berth.start()

    with berth.holding("ingest:persistentvolumes"):
        cluster.create(user("p", "x"))
        eventually(lambda: claimant(cluster, "v") == "x")
        cluster.delete("Pod", "p")
        eventually(lambda: not berth.snapshot().holds)
        conflicts = cluster.requests("PATCH", "persistentvolumes", code="409")
        cluster.create(user("q", "y"))
        eventually(lambda: cluster.requests("PATCH", "persistentvolumes", code="409") > conflicts)

    eventually(lambda: NO_VOLUME in refusal(cluster, "q"))
    eventually(lambda: berth.used("b") == 0)
    assert claimant(cluster, "v") == "x"


def test_waiting_pods_find_their_volumes_again_after_redis_is_lost(cluster, berth):
    create(
        cluster, volume("v", "2Gi", on="b"), claim("x"), claim("y", of="fast"), user("p", "x"), user("q", "y")
    )
    berth.start(**QUICK_REBUILD)
    eventually(lambda: claimant(cluster, "v"))
    selected = eventually(lambda: selected_node(cluster, "y"))
    create(cluster, volume("smaller", on="a"))

    berth.lose_redis()
    eventually(lambda: len(berth.snapshot().holds) == 2)
    finish_binding(cluster, "v")
    provision(cluster, "y")

    eventually(lambda: cluster.placements() == {"p": "b", "q": selected})
    assert claimant(cluster, "smaller") is None


def test_two_replicas_give_out_no_volume_and_no_attachment_twice(cluster, replicas):
    names = [f"n{index}" for index in range(10)]
    create(cluster, *(each for name in names for each in (node(name), csi_node(name, 2, "limited"))))
    create(cluster, csi_node("a", 0, "limited"), csi_node("b", 0, "limited"))
    create(cluster, *(volume(f"{name}-{index}", on=name) for name in names for index in range(3)))
    create(cluster, *bound_pair("solo", modes=["ReadWriteOncePod"]))
    cluster.create_all(claim(f"local{index}") for index in range(45))
    for name in (f"disk{index}" for index in range(30)):
        cluster.create_all(bound_pair(name, source={"csi": {"driver": "limited", "volumeHandle": name}}))
    for replica in [replicas.start(workers=2, batch_size=4), replicas.start(workers=2, batch_size=4)]:
        replica.wait_ready()
    pods = [user(f"local{index}", f"local{index}") for index in range(45)]
    pods += [user(f"disk{index}", f"disk{index}") for index in range(30)]
    pods += [user(f"solo{index}", "solo") for index in range(10)]
    cluster.create_all(sorted(pods, key=lambda each: each["metadata"]["name"][::-1]))

    def claimed():
        specs = {each["metadata"]["name"]: each["spec"] for each in cluster.list(VOLUME)}
        return {name: spec["claimRef"]["name"] for name, spec in specs.items() if "-" in name}

    claims = eventually(claimed)
    assert len(set(claims.values())) == 30
    for volume_name, claim_name in claims.items():
        bind_claim(cluster, claim_name, volume_name)

    def verdicts():
        conditions = [each["status"]["conditions"][0] for each in cluster.list("Pod")]
        return sorted(each.get("reason", "Bound") for each in conditions)

    eventually(lambda: verdicts() == ["Bound"] * (30 + 20 + 1) + ["Unschedulable"] * (15 + 10 + 9))
    placed = cluster.placements()
    assert {pod: at for pod, at in placed.items() if pod.startswith("local")} == {
        claim_name: volume_name.partition("-")[0] for volume_name, claim_name in claims.items()
    }
    assert sorted(at for pod, at in placed.items() if pod.startswith("disk")) == sorted(names * 2)
    # The API server would refuse a second claim too, so make sure that it never had to.
    assert not any("giving up" in replica.output() for replica in replicas)
