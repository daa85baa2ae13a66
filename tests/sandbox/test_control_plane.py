import socket
import ssl
import stat
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import redis

from berth_cli.sandbox.client import Client, Refused
from berth_cli.sandbox.objects import namespace, node, pod, pod_template, request, runner_pod, vm
from tests.support.waiting import eventually

KINDS = ("Node", "Pod", "PodTemplate", "ProvisioningRequest", "VirtualMachine")


def test_every_builder_is_accepted_and_everything_is_wiped(cluster):
    cluster.create(namespace("team"))
    machine = cluster.create(vm("db", "250m", max_cpu=2, autoscaling=True))
    stubborn = pod("stubborn", node="a", namespace="team", resources={"example.com/gpu": 1})
    stubborn["metadata"]["finalizers"] = ["example.com/keep"]
    cluster.create_all(
        [node("a"), stubborn, pod_template("t", 2), request("r", {"t": 3}), runner_pod(machine)]
    )
    assert [len(cluster.list(kind)) for kind in KINDS] == [1, 2, 1, 1, 1]
    assert "taints" not in cluster.get("Node", "a")["spec"]

    cluster.wipe()

    assert [cluster.list(kind) for kind in KINDS] == [[]] * len(KINDS)
    assert cluster.find("Namespace", "team") is None
    assert cluster.find("Namespace", "kube-system")


def test_a_wipe_undoes_changes_to_built_in_objects(cluster):
    cluster.patch("Namespace", "default", {"metadata": {"labels": {"team": "a"}}})
    cluster.delete("ClusterRole", "view")
    cluster.wipe()
    restored = cluster.get("Namespace", "default")
    assert "team" not in restored["metadata"]["labels"]
    assert cluster.find("ClusterRole", "view")
    cluster.wipe()
    assert cluster.get("Namespace", "default") == restored


def test_a_wipe_brings_back_a_deleted_crd(cluster):
    name = "virtualmachinemigrations.vm.neon.tech"
    cluster.delete("CustomResourceDefinition", name)
    eventually(lambda: not cluster.find("CustomResourceDefinition", name))
    cluster.wipe()
    assert cluster.list("VirtualMachineMigration") == []


def test_requests_are_counted_at_the_api_server(cluster):
    before = cluster.requests("POST", "pods", subresource="binding")
    cluster.create(pod("p"))
    cluster.bind("p", "a")
    eventually(lambda: cluster.requests("POST", "pods", subresource="binding") == before + 1)
    assert cluster.placements() == {"p": "a"}


def test_a_service_account_has_only_the_rights_it_is_given(cluster, sandbox):
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}})
    nobody = Client(sandbox.url, sandbox.certificate, cluster.token_for("nobody"))
    with pytest.raises(Refused, match=r"403.*serviceaccount:default:nobody"):
        nobody.list("Pod")


def test_the_servers_admit_only_their_own_user(sandbox):
    tls = ssl.create_default_context(cafile=sandbox.certificate)
    tls.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13 on
    direct = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    with pytest.raises(urllib.error.HTTPError, match="401"):
        direct.open(f"{sandbox.url}/version")
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(f"redis://127.0.0.1:{sandbox.redis.port}").ping()
    assert stat.S_IMODE(sandbox.directory.stat().st_mode) == 0o700
    assert sandbox.etcd.socket.is_socket()
    for server in (sandbox.redis, sandbox.api_server):
        command = Path(f"/proc/{server.process.pid}/cmdline").read_text()
        assert sandbox.token not in command
        assert sandbox.redis.password not in command


def test_objects_and_the_kubelet_survive_a_restart_of_the_api_server(cluster, sandbox, kubelet):
    cluster.create(pod("p"))
    sandbox.api_server.stop()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", sandbox.port))
    sandbox.api_server.start()
    cluster.bind("p", "a")
    eventually(lambda: cluster.get("Pod", "p")["status"]["phase"] == "Running")


def test_the_kubelet_runs_ends_and_removes_pods(cluster, kubelet):
    cluster.create_all([pod("ends", node="a"), pod("leaves", node="a"), pod("waits")])
    eventually(lambda: len(cluster.list("Pod", fieldSelector="status.phase=Running")) == 2)
    kubelet.end("ends")
    cluster.delete("Pod", "leaves", grace=30)
    eventually(lambda: not cluster.find("Pod", "leaves"))
    assert [each["status"]["phase"] for each in cluster.list("Pod")] == ["Succeeded", "Pending"]
