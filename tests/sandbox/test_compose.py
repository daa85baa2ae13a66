import itertools
import re
import subprocess
import sys

import pytest

from tests.containers.checks import check_services
from tests.support.compose import LocalCompose, read_services
from tests.support.processes import ROOT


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


@pytest.fixture
def compose(services, tmp_path):
    local = LocalCompose(services, tmp_path)
    yield local
    print(local.output())
    for process in local.processes:
        process.kill()


@pytest.mark.cluster
def test_the_services_pass_the_checks_of_make_containers_as_local_processes(compose):
    compose.up(worker=2, search=1)
    *_, last = check_services(compose, workers=3)
    assert last.startswith("The cluster page shows hello on node-")
    assert (compose.directory / "flower/password").read_text().strip() in compose.output()
    assert set(compose.down()) == {0}


def test_make_containers_names_an_engine_that_is_missing(tmp_path):
    command = [sys.executable, "-m", "tests.containers", "--engine=podman"]
    done = subprocess.run(command, cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 2
    assert "podman is not on PATH" in done.stderr
