import pytest

from tests.chaos.harness.stage import control_plane
from tests.support.cluster import Cluster


@pytest.fixture(scope="module")
def sandbox():
    with control_plane() as started:
        yield started


@pytest.fixture(scope="module")
def session_cluster(sandbox):
    client = Cluster(sandbox)
    yield client
    client.close()
