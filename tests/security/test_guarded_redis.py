"""Berth behind a password, an ACL and TLS, and what it lets out meanwhile."""

import json
from urllib.parse import urlsplit

import pytest
from redis.exceptions import NoPermissionError

from berth.settings import Lane, Settings
from berth_cli.sandbox import objects
from state.connection import UnfitRedis, check, plain_client
from state.epochs import SCHEMA
from tasks.app import doorbell, make_app
from tests.cli.test_up import fetch
from tests.requests.helpers import answer, refused
from tests.security.conftest import LOGIN, PASSWORD_CORE
from tests.support.waiting import eventually
from tests.volumes.objects import claim_spec

MARKER = "marker-of-a-secret"
NOTES = {"note": MARKER}
ENV = [
    {"name": "PLAIN", "value": MARKER},
    {"name": "KEPT", "valueFrom": {"secretKeyRef": {"name": MARKER, "key": MARKER}}},
]


def with_secrets(manifest):
    spec = manifest.get("template", manifest)["spec"]
    manifest["metadata"]["annotations"] |= NOTES
    spec["containers"][0] |= {
        "env": ENV,
        "envFrom": [{"secretRef": {"name": MARKER}}],
        "command": [MARKER],
        "args": [MARKER],
    }
    spec["initContainers"] = [spec["containers"][0] | {"name": "first"}]
    spec["imagePullSecrets"] = [{"name": MARKER}]
    spec["volumes"] = [
        *spec.get("volumes", ()),
        {"name": "keys", "secret": {"secretName": MARKER}},
        {"name": "vault", "csi": {"driver": "vault", "volumeAttributes": {"token": MARKER}}},
    ]
    return manifest


def flower_page(running, path):
    status, text = fetch(urlsplit(running.replica.flower_url).port, path, LOGIN)
    assert status == 200, text
    return text


@pytest.fixture(scope="module")
def shown(running):
    """All that Redis, the log and Flower saw of pods, a request and a VM that are full of secrets."""
    cluster = running.cluster
    scratch = {"volumeClaimTemplate": {"metadata": {"annotations": NOTES}, "spec": claim_spec()}}
    with_scratch = {"annotations": NOTES, "volumes": [{"name": "scratch", "ephemeral": scratch}]}
    machine = objects.vm("machine", annotations=NOTES, autoscaling=True)
    machine["spec"]["guest"] |= {"env": ENV[:1], "command": [MARKER], "args": [MARKER]}
    cluster.create(objects.node("n"))
    for manifest in (
        objects.runner_pod(cluster.create(machine)),
        objects.pod("fits"),
        objects.pod("too-large", 64),
        objects.pod("scratching", **with_scratch),
        objects.pod_template("plain", annotations=NOTES),
        objects.pod_template("scratching", **with_scratch),
    ):
        cluster.create(with_secrets(manifest))
    cluster.create(objects.request("booked", {"plain": 2}, annotations=NOTES))
    answer(cluster, "booked")
    refused(cluster, "too-large")
    eventually(lambda: cluster.node_of("fits") and cluster.node_of("machine-runner"))

    (worker,) = eventually(lambda: json.loads(flower_page(running, "/api/workers?refresh=1")))

    def is_described():
        """Flower asks for each part apart, and waits only a second for it."""
        described = flower_page(running, "/api/workers?refresh=1")
        return "broker_url" in described and flower_page(running, f"/worker/{worker}")

    eventually(is_described)
    eventually(lambda: "celeryev/task" in running.traffic())
    pages = ("/api/workers", "/api/tasks", f"/worker/{worker}", "/broker", "/metrics")
    return {
        "Flower": "".join(flower_page(running, page) for page in pages),
        "server": running.replica.get("/metrics")[1] + running.replica.get("/readyz")[1],
        "log": running.replica.output(),
        "Redis": running.traffic(),
    }


@pytest.mark.parametrize("secret", [MARKER, PASSWORD_CORE])
def test_no_secret_reaches_redis_the_log_or_flower(shown, secret):
    assert all(each in shown["Redis"] for each in ("too-large", "volumeClaimTemplate", "celeryev/task"))
    for place, text in shown.items():
        at = text.find(secret)
        assert (place, text[max(at - 200, 0) : at + 50] if at >= 0 else "") == (place, "")


def test_the_documented_rule_allows_all_that_berth_does(guarded, running, shown):
    queues = json.loads(flower_page(running, "/api/queues/length"))["active_queues"]
    assert {queue["name"] for queue in queues} == {f"{lane}-{SCHEMA}" for lane in Lane}
    denied = {entry["object"] for entry in guarded.admin.acl_log() if entry["reason"] != "auth"}
    assert {each for each in denied if not each.startswith("client")} == set()  # redis-py's optional hellos


def test_the_documented_rule_allows_nothing_outside_the_prefix(guarded):
    with plain_client(guarded.url()) as redis:
        for command in ("GET other", "PUBLISH other hello", "FLUSHALL", "CONFIG GET dir"):
            with pytest.raises(NoPermissionError):
                redis.execute_command(*command.split())
    guarded.admin.acl_log_reset()


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"authority": "wrong"}, "certificate verify failed"),
        ({"authority": None}, "certificate verify failed"),
        ({"host": "localhost"}, "Hostname mismatch"),
        ({"password": f"not-{PASSWORD_CORE}"}, "invalid username-password"),
    ],
)
def test_ledger_and_broker_refuse_a_wrong_server_or_login(guarded, wrong, cause):
    with pytest.raises(UnfitRedis, match=cause) as by_ledger:
        check(guarded.url(**wrong))
    app = make_app(Settings(redis_url=guarded.url(**wrong)))
    with app.connection_for_write() as connection, pytest.raises(Exception, match=cause) as by_broker:
        connection.connect()
    assert PASSWORD_CORE not in f"{by_ledger.value} {by_broker.value}"


def test_a_pickled_message_is_rejected_and_the_worker_lives(guarded, running):
    with make_app(Settings(redis_url=guarded.url())) as app:
        app.conf.task_serializer = "pickle"
        doorbell(app)("pods")
    eventually(lambda: "Refusing to deserialize" in running.replica.output())
    running.cluster.create(objects.node("later", labels={"later": "yes"}))
    running.cluster.create(objects.pod("later", nodeSelector={"later": "yes"}))
    eventually(lambda: running.cluster.node_of("later"))
    assert "starting it again" not in running.replica.output()


def test_a_killed_worker_would_leave_no_binding_behind(guarded, running, shown):
    tables = guarded.admin.keys("berth:celery:_kombu.binding.*")
    assert f"berth:celery:_kombu.binding.decide-{SCHEMA}" in tables
    assert not [name for name in tables if name.endswith(("binding.celery.pidbox", "binding.celeryev"))]
