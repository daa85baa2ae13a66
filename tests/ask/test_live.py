"""The asking commands on a real API server and Redis."""

import pytest
import redis
import yaml

from berth.kube.permissions import permissions, rbac_rules
from berth.model.vm import ANNOTATIONS
from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from berth_cli.sandbox.process import free_port
from berth_cli.sandbox.replica import Replica
from tests.ask.objects import deployment, workload
from tests.deploy.helm import as_service_account, render
from tests.requests import helpers
from tests.support.processes import ROOT
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io/v1"


def versions(cluster):
    kinds = ("Node", "Pod", "ProvisioningRequest", "VirtualMachine")
    return [each["metadata"]["resourceVersion"] for kind in kinds for each in cluster.list(kind)]


def contents(url):
    with redis.Redis.from_url(url) as client:
        return {key: client.dump(key) for key in client.scan_iter()}


def test_they_tell_of_a_busy_cluster_alike_with_the_ledger_and_without(
    live, cluster, berth, redis_url, monkeypatch
):
    cluster.create(node("a", 16))
    permit = {ANNOTATIONS["permit"]: '{"vCPUs":3,"mem":"1Gi"}'}
    for name, annotations in (("granted", permit), ("new", {})):
        machine = cluster.create(vm(name, 1, max_cpu=4, autoscaling=True, annotations=annotations))
        cluster.create(runner_pod(machine, node="a"))
    berth.start(request_initial_backoff=600)
    helpers.ask(cluster, "booked", 4, 2)
    helpers.answer(cluster, "booked")
    cluster.create_all([pod("first", 2, consumes="booked"), pod("late", 2)])
    helpers.ask(cluster, "waiting", 2, 2)
    helpers.answer(cluster, "waiting", status="False")
    helpers.refused(cluster, "late")
    eventually(lambda: helpers.recorded(cluster, "booked") == {"a": 3})
    helpers.settled(berth)
    cluster.create(workload("Job", "held", 2, 1, own={"suspend": True}))

    from_api = live("nodes", "-o", "json")
    assert "read from the API server alone" in from_api.err
    cpu = {"total": 16000, "used": 6000, "booked": 6000, "buffered": 3000, "free": 1000}
    assert from_api.data["items"][0]["resources"]["cpu"] == cpu
    planned = live("plan", "-f", "-", stdin=yaml.safe_dump(deployment("w", 2, 1)).encode())
    assert planned.code == 1
    assert "1 of 2 pods fit; 1 needs cpu; 3 are held by request default/booked" in planned.out

    monkeypatch.setenv("BERTH_REDIS_URL", redis_url)
    eventually(lambda: live("nodes", "-o", "json") == from_api._replace(err=""))
    assert "cpu       ███████▓▓▓▓▓▓▓▒▒▒▒··  6" in live("nodes").out
    status = live("status", "-o", "json")
    assert (status.code, status.data["epoch"]) == (0, berth.status().epoch)
    eventually(lambda: live("status", "-o", "json").data["queues"]["pods"]["parked"] == 1)
    booked, waiting = live("requests", "-A", "-o", "json").data["items"]
    assert (booked["state"], booked["slotsUsed"], booked["nextRetrySeconds"]) == ("Booked", 1, None)
    assert waiting["state"] == "Waiting"
    assert 0 < waiting["nextRetrySeconds"] <= 600
    assert live("requests", "-n", "kube-system").out == ""

    late = live("why", "pod/late", "-o", "json").data
    assert late["holders"][0] == {
        "name": "request default/booked",
        "nodes": ["a"],
        "amounts": {"cpu": "6"},
        "object": {"kind": "request", "namespace": "default", "name": "booked"},
    }
    assert "Lower each pod's cpu request from 2 to 500m" in live("why", "provreq", "waiting").out.replace(
        "Or l", "L"
    )
    assert "It is suspended. 1 of 2 pods would fit." in live("why", "jobs.batch/held").out
    assert "It runs on a" in live("why", "vm/granted").out
    assert live("why", "pod/late", "-n", "other") == (
        2,
        "",
        'berth: pod "late" not found in namespace other\n',
    )

    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "held"}
    owned = pod("held-0", 2)
    owned["metadata"]["ownerReferences"] = [owner | {"uid": cluster.get("Job", "held")["metadata"]["uid"]}]
    cluster.create(owned)
    assert "Pods with no node: 1 of 1. No node can take it." in live("why", "job/held").out
    helpers.refused(cluster, "held-0")

    berth.stop()
    before = versions(cluster), contents(redis_url).keys()
    for command in ("status", "nodes", "requests", "why pod/late", "doctor"):
        assert live(*command.split()).out
    assert versions(cluster) == before[0]
    assert contents(redis_url).keys() <= before[1]  # some expire


def test_the_namespace_is_that_of_the_context(live, cluster, tmp_path):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["contexts"].append(
        {"name": "team", "context": config["contexts"][0]["context"] | {"namespace": "ml"}}
    )
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    answer = live("requests", "--kubeconfig", tmp_path / "config", "--context", "team")
    assert answer == (0, "", "note: no requests in namespace ml\n")


def test_asking_starts_no_epoch(live, redis_url):
    answer = live("status", "--redis-url", redis_url)
    assert answer.code == 2
    assert "no Berth is running here" in answer.err
    for command in ("nodes", "requests", "doctor"):
        assert live(command, "--redis-url", redis_url).code == 0
    assert contents(redis_url) == {}


def test_a_redis_that_is_away_is_one_line_without_its_password(ask):
    answer = ask("status", "--redis-url", f"redis://:hunter2@127.0.0.1:{free_port()}")
    assert answer.code == 2
    assert answer.err.startswith("berth: cannot read the ledger at redis://:***@")


def test_a_berth_up_with_a_private_redis_is_found_until_it_ends(live, cluster, tmp_path, monkeypatch):
    assert "start `berth up`" in live("status").err
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    replica = Replica(cluster.kubeconfig, tmp_path / "log", workers=1)
    try:
        replica.wait_ready()
        assert live("status").code == 0
        monkeypatch.delenv("KUBECONFIG")
        monkeypatch.setenv("HOME", str(tmp_path))
        assert live("nodes", "-o", "json") == (0, '{\n  "items": []\n}\n', "")
    finally:
        replica.kill()
    eventually(lambda: "no Berth is running here" in live("status").err)


@pytest.fixture
def doctor(live):
    def run(*flags):
        answer = live("doctor", "-o", "json", *flags)
        found = {each["name"]: each for each in answer.data["items"]}
        assert answer.code == any(each["level"] == "fail" for each in found.values())
        assert all(each["cure"] for each in found.values() if each["level"] != "ok")
        return found

    return run


def test_the_doctor_names_just_the_permissions_that_are_missing(doctor, cluster):
    wanted = [each for each in permissions(Settings()) if not each.resource.endswith("/binding")]
    subjects = [{"kind": "ServiceAccount", "namespace": "ops", "name": "berth"}]
    for kind, namespace in (("ClusterRole", ""), ("Role", "kube-system")):
        head = {"apiVersion": RBAC, "metadata": {"name": "doctored", "namespace": namespace}}
        cluster.create(head | {"kind": kind, "rules": rbac_rules(wanted, namespace)})
        role = {"kind": kind, "name": "doctored"}
        cluster.create(head | {"kind": f"{kind}Binding", "subjects": subjects, "roleRef": role})
    user = "system:serviceaccount:ops:berth"
    lacking = "create: pods/binding; patch: resourceclaims.resource.k8s.io/binding"
    eventually(lambda: doctor("--as", user)["Permissions"]["seen"] == f"{user} may not {lacking}.")
    assert doctor()["Permissions"]["level"] == "ok"


def test_the_doctor_finds_a_rival_an_unguarded_taint_and_an_evicting_redis(
    doctor, cluster, redis_url, monkeypatch
):
    def levels():
        found = doctor("--redis-url", redis_url)
        return [found[name]["level"] for name in ("Autoscaler", "Fenced pool", "Redis")]

    assert levels() == ["ok", "warn", "ok"]
    container = {"name": "main", "image": "autoscaler", "args": ["--enable-provisioning-requests=true"]}
    cluster.create(deployment("rival", 1, containers=[container]))
    cluster.create(node("a", taints=[{"key": "berth/managed", "effect": "NoSchedule"}]))
    with redis.Redis.from_url(redis_url) as client:
        client.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", "1gb")
        try:
            assert levels() == ["fail", "fail", "fail"]
        finally:
            client.config_set("maxmemory-policy", "noeviction", "maxmemory", "0")
    monkeypatch.setenv("BERTH_OWN_CLASSES_ONLY", "true")
    for manifest in yaml.safe_load_all((ROOT / "deploy" / "fenced-pool.yaml").read_text()):
        cluster.create(manifest)
    assert levels() == ["ok", "ok", "ok"]


def test_the_doctor_finds_a_running_rival_with_only_berths_own_rights(doctor, cluster, tmp_path):
    kubeconfig = as_service_account(cluster, render(), tmp_path)
    container = {"name": "main", "image": "autoscaler", "args": ["--enable-provisioning-requests"]}
    cluster.create(pod("rival", containers=[container]))
    eventually(lambda: doctor("--kubeconfig", kubeconfig)["Autoscaler"]["level"] == "fail")


def test_the_shell_completes_commands_and_names(live, cluster, monkeypatch):
    cluster.create_all([pod("web"), pod("db")])
    assert "_BERTH_COMPLETE=complete_bash" in live("completion", "bash").out
    monkeypatch.setenv("_BERTH_COMPLETE", "complete_bash")
    for words, offered in (("berth wh", "why"), ("berth why pod/w", "pod/web")):
        monkeypatch.setenv("COMP_WORDS", words)
        monkeypatch.setenv("COMP_CWORD", str(words.count(" ")))
        assert live().out.split() == [offered]
