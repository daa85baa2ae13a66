import asyncio
import threading
from urllib.request import urlopen

import orjson
import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from berth_cli.sandbox.agent import Agent, Size
from tasks.runtime import Runtimes
from tests.neon.controller import MIGRATION, Controller
from tests.neon.objects import APPROVED
from tests.support.waiting import eventually
from workers.server import make_server


class Neon:
    """The rig with the real HTTP server, on a cluster where the tests play NeonVM's controller."""

    def __init__(self, cluster, berth):
        self.cluster = cluster
        self.berth = berth
        self.controller = Controller(cluster)
        self.run = self.controller.run
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self._server = None

    def start(self, **settings):
        self.berth.start(**settings)
        self.host = Runtimes(self.berth.settings, self.berth.host.store().ring)
        self._server = web.AppRunner(make_server(self.host), access_log=None)
        self._await(self._server.setup())
        self._await(web.TCPSite(self._server, "127.0.0.1", 0).start())
        self.address = self._server.addresses[0]
        self.url = "http://{}:{}".format(*self.address)
        return self

    def close(self):
        self.controller.stop()
        if self._server:
            self._await(self._server.cleanup())
            self.host.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def agent(self, runner, permit=None):
        """An agent that has had its first answer, or else holds `permit` from an earlier scheduler."""
        name = runner["metadata"]["name"]
        eventually(lambda: self.cluster.node_of(name))
        agent = Agent(self.cluster, self.url, runner)
        agent.permit = permit
        if permit is None:
            guest = orjson.loads(runner["metadata"]["annotations"]["vm.neon.tech/resources"])
            agent.ask(Size.read({"vCPUs": guest["cpus"]["use"], "mem": f"{guest['memorySlots']['use']}Gi"}))
        return agent

    def annotations(self, vm):
        return self.cluster.get("VirtualMachine", vm)["metadata"].get("annotations", {})

    def approved(self, vm):
        recorded = self.annotations(vm).get(APPROVED)
        return recorded and Size.read(orjson.loads(recorded))

    def refusal(self, pod, namespace="default"):
        return self.cluster.condition("Pod", pod, "PodScheduled", namespace).get("message", "")

    def migrations(self):
        return {each["metadata"]["name"]: each for each in self.cluster.list(MIGRATION)}

    def await_look_for_moves(self):
        """Returns once the planner has seen the ledger as it is now, and found nothing more to do."""

        def rests():
            store = self.berth.host.store()
            status = self.berth.status()
            due = store.redis.exists(store.key("queue:migrations:search:to-review"))
            writes = status.queues["migration-writes"]
            return status.queues["migrations"].parked and not (due or writes.active or writes.taken)

        eventually(rests)

    def cpus(self, node="a"):
        return self.berth.used(node) / 1000

    def samples(self, resource="cpu"):
        with urlopen(f"{self.url}/metrics") as response:
            families = text_string_to_metric_families(response.read().decode())
        name = f"autoscaling_plugin_node_{resource}_resources_current"
        return [sample for family in families if family.name == name for sample in family.samples]

    def gauges(self, node="a", resource="cpu"):
        return {
            each.labels["field"]: each.value for each in self.samples(resource) if each.labels["node"] == node
        }

    def _await(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


@pytest.fixture
def neon(cluster, berth):
    rig = Neon(cluster, berth)
    yield rig
    rig.close()
