"""The VMs' agents. Each shrinks its guest before it says so, and grows it only by a permit that it heard."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.chaos.checker.picture import amounts, name_of, use_of

_PATIENCE = 3


@dataclass
class _Agent:
    use: int | None
    """Thousandths of a CPU, as are the others. None after a write whose outcome is unknown."""
    allowed: int
    permit: int | None = None
    wish: int | None = None
    """Repeated until it is answered."""


class Agents:
    def __init__(self, client, fleet, dice, *, shrinks):
        self._client = client
        self._fleet = fleet
        self._dice = dice
        self._shrinks = shrinks
        self._agents = {}

    def step(self, picture):
        runners = [(pod, vm) for pod in picture.bound() if (vm := picture.vm_of(pod))]
        if not runners:
            return
        pod, vm = self._dice.choice(runners)
        use = use_of(vm)["cpu"]
        agent = self._agents.setdefault(pod["metadata"]["uid"], _Agent(use, use))
        agent.wish = agent.wish or self._dice.randrange(500 if self._shrinks else agent.allowed, 2001, 500)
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
        with closing(http.client.HTTPConnection(address, timeout=_PATIENCE)) as connection:
            connection.request("POST", "/", json.dumps(call), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            if reply.status != 200:
                return None
            return amounts({"cpu": json.load(reply)["permit"]["vCPUs"]})["cpu"]


def _size(cpu):
    return {"vCPUs": f"{cpu}m", "mem": "1Gi"}
