"""The tests play the present scheduler and autoscaler."""

import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from berth.kube.api import FENCED, Api, Call
from berth.model.kinds import NODES, POD_TEMPLATES, REQUESTS
from berth.settings import Settings
from berth_cli.sandbox.agent import Agent, CallFailed, Size
from berth_cli.sandbox.kube_scheduler import kube_scheduler
from berth_cli.sandbox.objects import ZONE, node, pod, runner_pod, vm
from state.queue import SHADOW_QUEUE, offer
from state.shadow import latest_differences, read_doubts
from tests.deploy.helm import as_service_account, render
from tests.requests.helpers import ask
from tests.support.constraints import avoiding, near, skew, spread, term
from tests.support.processes import ROOT
from tests.support.waiting import eventually

WRITES = re.compile(
    r'(?m)^apiserver_request_total\{.*\bresource="(?:pods|events|provisioningrequests|virtualmachines)"'
    r'.*\bverb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$'
)
GRACE = 2  # where it must outlast a step of the test, or the lag between two watches


def theirs(name, cpu=1, **options):
    return pod(name, cpu, scheduler="default-scheduler", **options)


def bind(cluster, manifest, where):
    made = cluster.create(manifest)
    cluster.bind(made["metadata"]["name"], where)
    return made["metadata"]["uid"]


def refuse(cluster, manifest, **status):
    made = cluster.create(manifest)
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
    cluster.patch_status("Pod", made["metadata"]["name"], {"conditions": [condition], **status})
    return made["metadata"]["uid"]


def decide(cluster, name, provisioned, second=0):
    condition = {"type": "Provisioned", "status": str(provisioned), "reason": "Checked", "message": "checked"}
    condition["lastTransitionTime"] = f"2030-01-01T00:00:{second:02}Z"
    cluster.patch_status("ProvisioningRequest", name, {"conditions": [condition]})


def findings(berth):
    return {name[7:]: count for name, count in berth.status().counts.items() if name.startswith("shadow_")}


def test_shadow_mode_has_keys_of_its_own():
    assert Settings(shadow=True).key_prefix == "berth.shadow"
    assert Settings(shadow=True, key_prefix="east").key_prefix == "east.shadow"


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_its_client_sends_no_write_even_with_every_right(cluster, method):
    cluster.create(node("a"))
    with Api.of(Settings(shadow=True, kubeconfig=str(cluster.kubeconfig)), fence=lambda: True) as api:
        assert api.send(Call(method, "/api/v1/nodes/a", {})).status == FENCED
        assert api.get("/api/v1/nodes/a")


def test_it_reports_each_kind_of_difference_with_only_the_right_to_read(
    cluster, replicas, tmp_path, redis_url
):
    def writes_of_others():
        """Every write that the API server has answered, refused ones too, to what Berth ever writes."""
        counts = WRITES.findall(cluster.send("GET", "/metrics")[1].decode())
        assert counts
        return sum(map(float, counts)) + cluster.requests("POST", "leases", code="403")

    kubeconfig = as_service_account(cluster, render(shadow=True), tmp_path)
    cluster.create_all([node("a", cpu=4), node("tainted", taints=[{"key": "k", "effect": "NoSchedule"}])])
    cluster.create(theirs("older-than-the-shadow", node="tainted"))
    runner = cluster.create(runner_pod(cluster.create(vm("db", max_cpu=2, autoscaling=True)), node="tainted"))
    options = {"kubeconfig": kubeconfig, "arguments": ["--shadow"], "shadow_grace": GRACE, "workers": 1}
    before = writes_of_others()
    replica = replicas.start(**options).wait_ready()
    with pytest.raises(CallFailed, match="shadow mode"):
        Agent(cluster, replica.url, runner).ask(Size(2))
    assert writes_of_others() == before

    cluster.create_all([pod("for-berth"), theirs("born-bound", node="tainted")])
    bind(cluster, theirs("right"), "a")
    bind(cluster, theirs("wrong"), "tainted")
    refuse(cluster, theirs("huge", 100))
    refuse(cluster, theirs("overlooked"))
    for name, count, provisioned in (("fits", 1, True), ("too-many", 9, False)):
        ask(cluster, name, count)
        decide(cluster, name, provisioned)
    ask(cluster, "denied", 1)
    decide(cluster, "denied", False)
    ask(cluster, "empty-promise", 1, cpu=50)
    decide(cluster, "empty-promise", True)
    before = writes_of_others()

    def counted():
        samples = re.findall(
            r'shadow_findings_total\{finding="(\w+)"\} ([1-9]\d*)', replica.get("/metrics")[1]
        )
        return {name: int(count) for name, count in samples}

    differences = ("would_refuse", "would_place", "would_not_provision", "would_provision")
    expected = {"pod_agreed": 2, "request_agreed": 2} | dict.fromkeys(differences, 1)
    eventually(lambda: counted().keys() == expected.keys() and counted()["pod_agreed"] == 2)
    assert {name: counted()[name] for name in differences} == dict.fromkeys(differences, 1)
    command = [sys.executable, "-m", "berth_cli", "status", "--redis-url", redis_url]
    status = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True).stdout
    for line in (
        "ready, in shadow mode",
        "1  pods bound where Berth would refuse",
        "default/wrong to tainted",
    ):
        assert line in status
    assert replica.stop() == 0
    log, _, summary = replica.output().partition("Shadow mode wrote nothing")
    for line in (
        "default-scheduler bound pod default/wrong to tainted; Berth would refuse: node(s) had untol",
        "default-scheduler left pod default/overlooked pending; Berth would place it on a",
        "request default/empty-promise was provisioned; Berth finds no room: 0 of 1 pods fit",
        "request default/denied was not provisioned; Berth finds room",
    ):
        assert (log.count(line), summary.count(line)) == (1, 1)
    assert "1  pods bound where Berth would refuse" in summary
    assert "forbidden" not in log
    assert writes_of_others() == before
    assert not cluster.node_of("for-berth")


@pytest.fixture
def second_look(berth):
    """Lets what the test does happen between the first look at an object and the second."""

    @contextmanager
    def between(decide):
        with berth.holding("shadow"):
            uid = decide()
            store = berth.host.store()
            eventually(lambda: berth.answer("shadow") and read_doubts(store, [uid]))
            yield

    return between


def test_a_pod_bound_to_a_node_whose_event_is_late_is_no_difference(cluster, berth, second_look):
    berth.start(shadow=True, shadow_grace=GRACE)
    with ExitStack() as late:
        late.enter_context(berth.holding("ingest:nodes"))
        cluster.create(node("new"))
        with second_look(lambda: bind(cluster, theirs("early"), "new")):
            late.close()
            eventually(lambda: "new" in berth.snapshot().objects(NODES))
    eventually(lambda: findings(berth) == {"pod_agreed": 1})


def test_a_cordon_that_overtakes_the_binding_is_no_difference(cluster, berth):
    cluster.create(node("a"))
    berth.start(shadow=True, shadow_grace=3600)
    with berth.holding("ingest:pods"):
        uid = bind(cluster, theirs("in-time"), "a")
        cluster.patch("Node", "a", {"spec": {"unschedulable": True}})
        eventually(lambda: berth.snapshot().objects(NODES)["a"].unschedulable)
    store = berth.host.store()
    eventually(lambda: read_doubts(store, [uid]) and not berth.status().queues["shadow"].taken)
    store.redis.hset(store.key("shadow:doubts"), uid, "[1,[]]")  # as if the grace were over
    offer(store, SHADOW_QUEUE, woken=[uid])
    eventually(lambda: findings(berth) == {"inconclusive": 1})


def test_room_that_the_scheduler_uses_in_time_is_no_difference(cluster, berth, second_look):
    cluster.create(node("a"))
    berth.start(shadow=True, shadow_grace=GRACE)
    with second_look(lambda: refuse(cluster, theirs("next", 3))):
        bind(cluster, theirs("first", 3), "a")
        eventually(lambda: berth.used("a") == 3000)
    eventually(lambda: findings(berth) == {"pod_agreed": 2})


def test_room_kept_for_a_preemptor_is_not_free(cluster, berth):
    cluster.create(node("a"))
    refuse(cluster, theirs("preemptor", 3), nominatedNodeName="a")
    refuse(cluster, theirs("behind", 3))
    berth.start(shadow=True, shadow_grace=0.2)
    eventually(lambda: findings(berth) == {"pod_agreed": 1})


def test_of_two_pods_in_the_same_room_the_later_is_the_difference(cluster, berth):
    cluster.create(node("a"))
    berth.start(shadow=True, shadow_grace=0.2)
    with berth.holding("shadow"):
        for count, name in enumerate(["first", "second"], 1):
            bind(cluster, theirs(name, 3), "a")
            eventually(lambda count=count: berth.used("a") == 3000 * count)
    eventually(lambda: findings(berth) == {"pod_agreed": 1, "would_refuse": 1})
    assert latest_differences(berth.host.store()) == [
        "default-scheduler bound pod default/second to a; Berth would refuse: Insufficient cpu"
    ]


def test_room_promised_twice_is_a_difference_and_a_requests_own_pods_are_not(cluster, berth):
    cluster.create(node("a"))
    berth.start(shadow=True, shadow_grace=0.2, scheduler_names="another")
    with berth.holding("shadow"):
        for second, name in enumerate(["first", "second"]):
            ask(cluster, name, 3)
            decide(cluster, name, True, second)
        for number in range(2):
            bind(cluster, theirs(f"consumer-{number}", consumes="first"), "a")
        eventually(lambda: berth.used("a") == 2000 and len(berth.snapshot().objects(POD_TEMPLATES)) == 2)
        eventually(
            lambda: sum(len(each.conditions) for each in berth.snapshot().objects(REQUESTS).values()) == 2
        )
    eventually(lambda: findings(berth) == {"request_agreed": 1, "would_not_provision": 1})
    (said,) = latest_differences(berth.host.store())
    assert said.startswith("request default/second was provisioned; Berth finds no room: 1 of 3 pods fit")


def test_it_finds_no_difference_in_a_burst_that_the_real_kube_scheduler_places(cluster, berth):
    cluster.create_all(node(f"n{number}", zone="abc"[number % 3]) for number in range(6))
    berth.start(shadow=True, shadow_grace=10)
    kinds = {
        "spread": (24, "10m", spread(skew("spread"))),
        "apart": (8, "10m", avoiding(term("apart"))),
        "close": (6, "10m", near(term("close", ZONE))),
        "large": (8, 3, {}),
    }
    with kube_scheduler(cluster.sandbox):
        cluster.create_all(
            theirs(f"{app}-{number}", cpu, labels={"app": app}, **rules)
            for app, (count, cpu, rules) in kinds.items()
            for number in range(count)
        )
        eventually(lambda: len(cluster.placements()) == 42 and len(berth.snapshot().holds) == 42)

        def has_judged_all():
            status, store = berth.status(), berth.host.store()
            is_busy = status.queues["shadow"].active or status.queues["shadow"].taken
            has_doubts = store.redis.exists(store.key("shadow:doubts"))
            return findings(berth)["pod_agreed"] >= 46 and not (is_busy or has_doubts)

        eventually(has_judged_all)
    assert findings(berth).keys() == {"pod_agreed"}
