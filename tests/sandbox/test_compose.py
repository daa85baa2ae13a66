import base64
import contextlib
import http.client
import itertools
import json
import re

import pytest

from tests.support.compose import LocalCompose, read_services
from tests.support.processes import ROOT
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def services():
    return read_services()


def test_only_the_server_and_flower_are_published_and_only_on_loopback(services):
    published = {
        name: [(port["host_ip"], port["target"]) for port in service.get("ports", ())]
        for name, service in services.items()
    }
    assert published == {
        **{name: [] for name in ("sandbox", "redis", "watcher", "worker", "search")},
        "server": [("127.0.0.1", 10299)],
        "flower": [("127.0.0.1", 5555)],
    }


def test_redis_keeps_its_data_and_evicts_nothing(services):
    options = dict(itertools.pairwise(services["redis"]["command"]))
    assert (options["--appendonly"], options["--maxmemory-policy"]) == ("yes", "noeviction")
    assert [volume["target"] for volume in services["redis"]["volumes"]] == [options["--dir"]]


def test_the_dockerfile_has_each_target_and_each_volume_folder(services):
    dockerfile = (ROOT / "Dockerfile").read_text()
    built = [service for service in services.values() if "build" in service]
    assert {service["build"]["target"] for service in built} <= set(re.findall(r" AS (\w+)", dockerfile))
    # A volume takes its owner from the image's folder, and would otherwise belong to root.
    assert {volume["target"] for service in built for volume in service["volumes"]} <= set(dockerfile.split())


def fetch(port, path, login=None):
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


@pytest.fixture
def compose(services, tmp_path):
    local = LocalCompose(services, tmp_path)
    yield local
    print(local.output())
    for process in local.processes:
        process.kill()


@pytest.mark.cluster
def test_the_services_schedule_a_pod_with_three_workers(compose):
    compose.up(worker=2, search=1)
    eventually(lambda: fetch(compose.ports[10299], "/readyz")[0] == 200)

    overrides = '--overrides={"spec": {"schedulerName": "berth"}}'
    assert compose.exec("sandbox", "kubectl", "run", "hello", "--image=pause", overrides).returncode == 0
    state = ("kubectl", "get", "pod/hello", "--output=jsonpath={.status.phase} {.spec.nodeName}")
    eventually(lambda: compose.exec("sandbox", *state).stdout.startswith("Running node-"))

    flower = compose.ports[5555]
    login = "berth:" + eventually(lambda: re.search(r"password is (\S+)", compose.output()))[1]
    eventually(lambda: fetch(flower, "/")[0] == 401)
    eventually(lambda: len(json.loads(fetch(flower, "/workers?json=1", login)[1])["data"]) == 3)
    assert set(compose.down()) == {0}
