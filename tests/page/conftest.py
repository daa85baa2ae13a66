"""One browser and one Berth, on a busy cluster, for all the tests of a file."""

import pytest

from berth_cli.sandbox.redis_server import RedisServer
from berth_cli.sandbox.replica import Replica
from tests.ask.conftest import ask  # noqa: F401
from tests.page import busy
from tests.page.browser import firefox
from tests.page.site import LOGIN, Site


@pytest.fixture(scope="module")
def site(session_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    busy.furnish(session_cluster)
    with RedisServer() as redis:
        settings = {"redis_url": redis.url, "flower_auth": LOGIN, "scarce_resources": busy.GPU, "workers": 1}
        settings |= {"lease_duration": 4, "write_timeout": 1}  # for a quick rebuild
        replica = Replica(session_cluster.kubeconfig, folder / "berth.log", flower=True, **settings)
        try:
            with firefox(folder) as browser:
                replica.wait_ready()
                busy.crowd(session_cluster)
                site = Site(session_cluster, redis, replica, browser)
                site.log_in()
                yield site
        finally:
            replica.kill()
            session_cluster.wipe()
