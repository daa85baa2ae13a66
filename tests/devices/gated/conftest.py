"""These tests get an API server of their own, with the device features that later releases turn on."""

import pytest

from berth_cli.sandbox.control_plane import Sandbox
from tests.devices.objects import GATES
from tests.support.cluster import Cluster


@pytest.fixture(scope="package")
def sandbox():
    with Sandbox(flags=[GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"]) as started:
        yield started


@pytest.fixture(scope="package")
def session_cluster(sandbox):
    client = Cluster(sandbox)
    yield client
    client.close()
