"""A running Berth's page, as a browser and a plain client see it."""

import http.client
from base64 import b64encode
from contextlib import closing
from typing import NamedTuple

from berth_cli.sandbox.redis_server import RedisServer
from berth_cli.sandbox.replica import Replica
from tests.page.browser import Browser
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

LOGIN = "operator:sesame"


class Site(NamedTuple):
    cluster: Cluster
    redis: RedisServer
    replica: Replica
    browser: Browser

    def log_in(self):
        eventually(lambda: self.fetch("/cluster")[0] == 200)
        self.browser.get(self.replica.flower_url.replace("//", f"//{LOGIN}@") + "/cluster/health")

    def open(self, path):
        self.browser.get(self.replica.flower_url + path)
        return self.browser

    @property
    def address(self):
        return self.browser.current_url.removeprefix(self.replica.flower_url)

    def fetch(self, path, method="GET", login=LOGIN):
        """The status and the body."""
        headers = {"Authorization": f"Basic {b64encode(login.encode()).decode()}"} if login else {}
        host = self.replica.flower_url.removeprefix("http://")
        with closing(http.client.HTTPConnection(host, timeout=30)) as connection:
            connection.request(method, path, headers=headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
