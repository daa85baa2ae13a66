"""Fixtures. Servers start once per test process, and each test finds them empty."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis
from hypothesis import HealthCheck, settings

from berth_cli.sandbox import process
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.controller_manager import controller_manager
from berth_cli.sandbox.definitions import OWN_CRDS
from berth_cli.sandbox.kubelet import Kubelet
from berth_cli.sandbox.redis_server import RedisServer
from berth_cli.sandbox.replica import clean_environment
from tests.support.clocks import ample_time, real_time
from tests.support.cluster import Cluster
from tests.support.replicas import Replicas
from tests.support.rig import Rig

UPSTREAM_CRDS = Path(__file__).parents[2] / "shared" / "crds"
LOG_LINES_SHOWN = 80

settings.register_profile(
    "berth", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("berth")


def pytest_configure(config):
    config.addinivalue_line("markers", "cluster: needs a real API server")
    config.addinivalue_line("markers", "time_limits: runs with the real limits on a decision's time")
    for name in os.environ.keys() - clean_environment().keys():
        del os.environ[name]
    # Unset, it would stand for the developer's own ~/.kube/config.
    os.environ["KUBECONFIG"] = "/nonexistent/kubeconfig"
    # A server binds its port some time after it was found free, so each test process draws from its own.
    if worker := getattr(config, "workerinput", None):
        process._PORTS = process._PORTS[int(worker["workerid"].removeprefix("gw")) :: worker["workercount"]]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "sandbox" in item.fixturenames:
            item.add_marker("cluster")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for replica in getattr(item, "funcargs", {}).get("replicas", ()):
            lines = replica.output().splitlines()[-LOG_LINES_SHOWN:]
            report.sections.append((str(replica.log), "\n".join(lines)))
    return report


@pytest.fixture(autouse=True, scope="session")
def _own_hash_seeds():
    """Berth's processes must agree whatever their hash seeds, so they do not inherit the tests'."""
    os.environ.pop("PYTHONHASHSEED", None)


@pytest.fixture(autouse=True)
def _clocks(request):
    with real_time() if request.node.get_closest_marker("time_limits") else ample_time():
        yield


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(crds=UPSTREAM_CRDS if UPSTREAM_CRDS.is_dir() else OWN_CRDS) as started:
        yield started


@pytest.fixture(scope="session")
def session_cluster(sandbox):
    client = Cluster(sandbox)
    yield client
    client.close()


@pytest.fixture
def cluster(session_cluster):
    yield session_cluster
    session_cluster.wipe()


@pytest.fixture
def kubelet(cluster):
    with Kubelet(cluster) as running:
        yield running


@pytest.fixture
def controllers(cluster):
    """`controllers("job", "garbage-collector")` runs those of the real kube-controller-manager."""
    with ExitStack() as running:
        yield lambda *names: running.enter_context(
            controller_manager(cluster.sandbox, [f"{name}-controller" for name in names])
        )


@pytest.fixture
def job_controller(controllers, kubelet):
    """The real Job controller. Its pods run until `kubelet.end`, unless they say how long."""
    return controllers("job")


@pytest.fixture(scope="session")
def redis_server():
    """The Redis behind `redis_url`. A test may stop or restart it."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    redis_server.start()
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    return redis_server.url


@pytest.fixture
def replicas(cluster, redis_url, tmp_path):
    """`replicas.start(workers=2).wait_ready()` runs `berth up` on `cluster` and `redis_url`."""
    started = Replicas(cluster.kubeconfig, redis_url, tmp_path)
    yield started
    for replica in started:
        replica.kill()


@pytest.fixture
def berth(cluster, redis_url):
    """`berth.start()` runs Berth in this process, on `cluster` and `redis_url`."""
    rig = Rig(cluster.kubeconfig, redis_url)
    yield rig
    rig.stop()
