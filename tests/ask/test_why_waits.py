"""`berth why` on work that waits for more than room: victims, volumes, Kueue, a request or a gang."""

import json

import pytest

from berth.model.kinds import PODS
from berth.model.pod import Pod
from berth.placement.preemption.placer import MOST_PREEMPTIONS
from berth.policy.why.subjects import why_gang, why_job, why_pods
from berth_cli.sandbox.objects import job, node, pod, pod_template, request
from berth_cli.sandbox.replica import Replica
from tests.gangs.objects import (
    COSCHEDULING,
    RACK,
    REQUIRED,
    gang,
    gpu_node,
    gpu_pod,
    grouped,
    install_pod_groups,
    owned,
    pod_group,
)
from tests.requests.workloads import condition, workload
from tests.support.waiting import eventually
from tests.support.world import World, stored
from tests.volumes.objects import claim, storage_class

GATED = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
OVER_QUOTA = "insufficient unused quota for cpu in flavor default, 2 more needed"


def pods_in(office, prefix=""):
    return [Pod.cut(raw) for raw in office.api.all(PODS) if raw["metadata"]["name"].startswith(prefix)]


def why(office, name):
    """From the ledger, and the pods that wait."""
    waiting = [each for each in pods_in(office) if not each.node and each.shape.gang]
    return why_pods(office.desk.snapshot(), office.settings, pods_in(office, name), waiting)


def ending(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"deletionTimestamp": "2026-01-01T00:00:00Z"}}


def test_a_preemptor_waits_for_its_victims_and_no_other_pod_is_to_end(office):
    victim, urgent = pod("victim", 3, node="a"), pod("urgent", 3, priority=9)
    made = office(node("a"), victim, pod("healthy", 1, node="a", priority=5))
    early = why_pods(made.desk.snapshot(), made.settings, [Pod.cut(stored(urgent))])
    assert early.state == "It may preempt pod default/victim, and then has room on a."
    found = why(made.run(urgent), "urgent")
    assert found.state.startswith("It has preempted pod default/victim.")
    assert (found.blocked, found.changes, [each.object.name for each in found.holders]) == (
        False,
        [],
        ["victim"],
    )
    behind = why(made.run(pod("behind", 1)), "behind")
    assert {each.name for each in behind.holders} == {
        "room kept for pod default/urgent",
        "pod default/healthy",
    }
    assert "victim" not in "".join(behind.changes)


def test_a_pod_that_is_being_deleted_is_waited_for():
    world = World(node("a"), ending(pod("old", 3, node="a")), pod("healthy", 1, node="a"))
    found = why_pods(world.snapshot, world.settings, [Pod.cut(stored(pod("p", 1)))])
    assert (found.state, found.changes) == ("It waits for pod default/old to go, and then has room on a.", [])


def test_a_job_that_partly_runs_is_never_told_to_end_its_own_pods(office):
    labelled = {"labels": {"batch.kubernetes.io/job-name": "j"}}
    made = office(node("a", 7), pod("other", 3, node="a"))
    made.run(*(owned(pod(f"j-{number}", 2, **labelled), "j") for number in range(3)))
    snapshot, pods = made.desk.snapshot(), pods_in(made, "j-")
    found = why_job(snapshot, made.settings, stored(job("j", pod("p", 2), 3)), pods)
    advice = "Free room on a: end or move pod default/other."
    assert found.changes[:2] == [advice, "Ask for 2 pods instead of 3."]
    assert why_pods(snapshot, made.settings, [each for each in pods if not each.node]).changes[0] == advice


@pytest.mark.parametrize("waits", [True, False])
def test_a_pod_with_no_free_volume_is_told_its_claim(waits):
    world = World(node("a"), storage_class(waits=waits), claim("data"))
    asker = pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    (blocker,) = why_pods(world.snapshot, world.settings, [Pod.cut(stored(asker))]).blockers
    assert blocker.reason.endswith(': claim "data"')


@pytest.mark.parametrize(
    ("held", "said"),
    [
        ({"conditions": [condition("QuotaReserved", "False", "Pending", OVER_QUOTA)]}, OVER_QUOTA),
        ({"conditions": [], "active": False}, "is deactivated"),
        ({"conditions": [condition("Evicted", reason="Preempted")]}, "it was evicted (Preempted)"),
        (None, 'It waits for Kueue\'s queue "gpus", and Berth sees no Workload for it.'),
    ],
)
def test_what_kueue_holds_gets_kueues_reason(held, said):
    world = World(node("a"), *([workload("w", job="j", **held)] if held else []))
    queued = {"kueue.x-k8s.io/queue-name": "gpus"}
    raw = job("j", pod("p"), labels=queued, suspend=True)
    raw["metadata"]["uid"] = "uid-of-j"
    member = pod("p", labels=queued | {"kueue.x-k8s.io/pod-group-name": "w"}, **GATED)
    for found in (
        why_job(world.snapshot, world.settings, raw, []),
        why_pods(world.snapshot, world.settings, [Pod.cut(stored(member))]),
    ):
        assert found.blocked
        assert said in found.state
        assert "room now" not in found.state


@pytest.mark.parametrize(
    ("parameters", "said"), [({}, "Waiting: 2 of 3 pods fit"), ({"noRetry": "true"}, "Failed: ")]
)
def test_a_gated_member_of_a_refused_pod_group_gets_the_requests_reason(office, parameters, said):
    asked = request("group-1", {"t": 3}, parameters=parameters)
    asked["metadata"]["ownerReferences"] = [
        {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "name": "group"}
    ]
    member = pod("member", 2, labels={"kueue.x-k8s.io/pod-group-name": "group"}, **GATED)
    made = office(node("a"), workload("group"), pod_template("t", 2)).run(member, asked)
    found = why(made, "member")
    assert found.blocked
    assert "request group-1" in found.state
    assert said in found.state


def test_a_gang_and_each_member_get_the_gangs_answer(office):
    made = office(gpu_node("a", rack="x"), gpu_node("b", rack="y"), gpu_pod("other", 2, node="a"))
    made.run(*gang("g", 4, pods=range(3), annotations=REQUIRED), *gang("h", 7))
    assert why(made, "g-0").state == 'It cannot start: gang "g": 3 of 4 pods exist.'
    found = why(made, "h-0")
    assert found.state == 'Gang "h" needs room for 7 of its pods at once. 6 of 7 pods would fit.'
    assert found.changes[:2] == [
        "Ask for a gang of 6 pods instead of 7.",
        "Free room on a: end or move pod default/other.",
    ]
    members = pods_in(made, "h-")
    assert why_gang(made.desk.snapshot(), made.settings, members[0].shape.gang.key, members) == found
    made.run(*gang("i", 5, annotations=REQUIRED))
    assert f"has room, but not for all in one {RACK}" in [each.reason for each in why(made, "i-0").blockers]


def test_a_gang_that_has_preempted_waits_for_its_victims(office):
    victims = [gpu_pod(f"on-{name}", 4, node=name) for name in "ab"]
    found = why(office(gpu_node("a"), gpu_node("b"), *victims).run(*gang("g", 2, 4, priority=9)), "g-1")
    assert found.state.startswith("It has preempted pod default/on-a, pod default/on-b.")
    assert not found.changes


def test_a_gang_that_would_preempt_is_told_whom_and_where_it_then_goes(office):
    made = office(gpu_node("a"), gpu_node("b", 2)).run(*gang("low", 3, 2))

    def asked(size):
        members = [Pod.cut(stored(each)) for each in gang("g", size, 3, priority=9)]
        return why_pods(made.desk.snapshot(), made.settings, members[:1], members)

    assert asked(2).blocked  # no eviction would help
    made.run(gpu_node("c", 3))
    found = asked(2)
    assert found.state.startswith("It may preempt pod default/low-")
    assert found.state.endswith("and then has room on a, c.")
    assert (found.blocked, found.changes) == (False, [])
    assert why(made.run(*gang("g", 2, 3, priority=9)), "g-0").holders == found.holders


def test_more_pods_may_preempt_than_one_batch_allows():
    count = MOST_PREEMPTIONS + 1
    world = World(node("a", count), *(pod(f"old{n}", 1, node="a") for n in range(count)))
    pods = [Pod.cut(stored(pod(f"p{n}", 1, priority=9))) for n in range(count)]
    found = why_pods(world.snapshot, world.settings, pods)
    assert (found.blocked, len(found.holders) + found.other_holders) == (False, count)


def test_a_starving_request_that_keeps_room_is_named_with_its_namespace(office):
    made = office(node("a", 4), pod("busy", 2, node="a"))
    made.ask("large", 4, age=301)
    found = why(made.run().run(pod("small", 1)), "small")
    kept = next(each for each in found.holders if each.object.kind == "request")
    assert (kept.name, kept.object.namespace) == ("room kept for request default/large", "default")


def test_a_first_pod_that_waits_for_its_groups_min_resources_is_told_so(office, plan):
    manifests = (
        pod_group(COSCHEDULING, "g", 1, minResources={"cpu": "99"}),
        grouped(COSCHEDULING, "driver", "g"),
    )
    made = office(gpu_node("a")).run(*manifests)
    assert why(made, "driver").state == f"It cannot start: {made.told('driver')}."
    assert made.told("driver") in plan([gpu_node("a")], manifests).out


def test_room_kept_for_a_replacement_is_named_and_its_gang_must_end_as_a_whole(office):
    made = office(gpu_node("a")).run(*gang("g", 2, 2)).delete("g-1").run(gpu_pod("late", 2))
    found, (member,) = why(made, "late"), pods_in(made, "g-")
    assert [each.name for each in found.holders] == [
        "pod default/g-0",
        "room kept for a replacement in gang default/g",
    ]
    assert found.changes[0] == "Free room on a: end or move gang default/g."
    assert made.told("late").endswith(" 1 node(s) had room for it that is kept for a gang.")
    said = why_gang(made.desk.snapshot(), made.settings, member.shape.gang.key, []).state
    assert said == "It has 1 pod, and none waits for room. Room is kept for 1 replacement."


def test_the_commands_go_by_a_running_berths_flags_and_find_gangs(
    live, cluster, redis_url, tmp_path, monkeypatch
):
    install_pod_groups(cluster, COSCHEDULING)
    sized = gpu_pod("p", 4, annotations={"berth/gang-size": "3"})
    uid = cluster.create(job("j", sized, 3))["metadata"]["uid"]
    members = [owned(gpu_pod(f"j-{n}", 4, annotations={"berth/gang-size": "3"}), "j", uid) for n in range(3)]
    groups = [
        pod_group(COSCHEDULING, "g", 2),
        pod_group(COSCHEDULING, "empty", 2),
        grouped(COSCHEDULING, "g-0", "g"),
    ]
    cluster.create_all(
        [gpu_node("a"), gpu_node("b"), *groups, *members, pod("theirs", 99, scheduler="theirs")]
    )
    assert "not for Berth" in live("why", "pod/theirs").out
    settings = {"scheduler_names": "berth,theirs", "bin_packing": "cpu", "redis_url": redis_url, "workers": 1}
    replica = Replica(cluster.kubeconfig, tmp_path / "log", **settings)
    try:
        replica.wait_ready()
        monkeypatch.setenv("BERTH_REDIS_URL", redis_url)
        assert eventually(lambda: not live("why", "pod/theirs").err)
        assert "not for Berth" not in live("why", "pod/theirs").out
        for target in ("gang/j", "job/j", "pod/j-1"):
            assert "needs room for 3 of its pods at once. 2 of 3 pods would fit." in live("why", target).out
        assert 'gang "g": 1 of 2 pods exist' in live("why", "podgroup/g").out
        assert "It has no pods" in live("why", "podgroups.scheduling.x-k8s.io/empty").out
        assert live("why", "podgroup/j").err == 'berth: podgroup "j" not found in namespace default\n'
        planned = live(
            "plan", "-f", "-", "-o", "json", stdin=json.dumps(job("packed", pod("p", 1), 4)).encode()
        )
        assert planned.data["workloads"][0]["nodes"] == {"a": 4}
        cluster.create_all(gang("runs", 2, 4))
        eventually(lambda: all(cluster.get("Pod", f"runs-{n}")["spec"].get("nodeName") for n in range(2)))
        cluster.delete("Pod", "runs-1")
        eventually(lambda: "Room is kept for 1 replacement" in live("why", "gang/runs").out)
        assert live("plan", "-f", "-", stdin=json.dumps(gpu_pod("late")).encode()).code == 1
    finally:
        replica.kill()
