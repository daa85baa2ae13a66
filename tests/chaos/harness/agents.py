"""The VMs' agents. Each shrinks its guest before it says so, and grows it only by a permit that it heard."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from tests.chaos.checker.picture import amounts, is_migrating, name_of, use_of

_TIMEOUT = 3


@dataclass
class _Agent:
    use: int | None
    """Thousandths of a CPU, as are the others. None after a write whose outcome is unknown."""
    allowed: int
    permit: int | None = None
    wish: int | None = None
    """Repeated until it is answered."""

    @property
    def has_unanswered_shrink(self):
        return bool(self.wish and self.permit and self.wish < self.permit)


class Agents:
    def __init__(self, client, fleet, dice, *, shrinks):
        self._client = client
        self._fleet = fleet
        self._dice = dice
        self._shrinks = shrinks
        self._agents = {}

    def step(self, picture):
        if not (runners := _runners(picture)):
            return
        pod, vm = self._dice.choice(runners)
        use = use_of(vm)["cpu"]
        agent = self._agents.setdefault(pod["metadata"]["uid"], _Agent(use, use))
        agent.wish = agent.wish or self._dice.randrange(500 if self._shrinks else agent.allowed, 2001, 500)
        self._pursue(pod, vm, agent)

    def unanswered_shrinks(self, picture):
        """Steps that repeat those calls. Until it has an answer, an agent may grow back to its old permit.

        Calls for growth are left alone, so that Berth must finish their writes unprompted.
        """
        return [
            partial(self._pursue, pod, vm, agent)
            for pod, vm in _runners(picture)
            if (agent := self._agents.get(pod["metadata"]["uid"])) and agent.has_unanswered_shrink
        ]

    def _pursue(self, pod, vm, agent):
        agent.allowed = min(agent.allowed, agent.wish)
        self._resize(vm, agent)
        if permit := self._call(pod, agent):
            agent.allowed, agent.permit, agent.wish = permit, permit, None
            self._resize(vm, agent)

    def _resize(self, vm, agent):
        if agent.use != agent.allowed:
            agent.use = None
            change = {"spec": {"guest": {"cpus": {"use": f"{agent.allowed}m"}}}}
            self._client.patch("VirtualMachine", name_of(vm), change)
            agent.use = agent.allowed

    def _call(self, pod, agent):
        call = {
            "protoVersion": 7,
            "pod": {"namespace": "default", "name": name_of(pod)},
            "computeUnit": _size(500),
            "resources": _size(agent.wish),
            "lastPermit": agent.permit and _size(agent.permit),
        }
        address = urlsplit(self._dice.choice(self._fleet.replicas).url).netloc
        with closing(http.client.HTTPConnection(address, timeout=_TIMEOUT)) as connection:
            connection.request("POST", "/", json.dumps(call), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            if reply.status != 200:
                return None
            return amounts({"cpu": json.load(reply)["permit"]["vCPUs"]})["cpu"]


def _runners(picture):
    return [(pod, vm) for pod in picture.bound() if (vm := picture.vm_of(pod)) and not is_migrating(pod)]


def _size(cpu):
    return {"vCPUs": f"{cpu}m", "mem": "1Gi"}
