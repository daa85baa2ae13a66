import itertools
import re

import pytest

from tests.support.compose import read_services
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
        **{name: [] for name in ("sandbox", "redis", "watcher", "worker")},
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
