"""A stand-in for one VM's autoscaler agent, for the demo, the tests and the benchmarks.

It follows the real one's order: ask and then grow, or shrink and then report.
"""

import contextlib
import http.client
from typing import NamedTuple
from urllib.parse import urlsplit

import orjson

from berth_cli.sandbox.client import Client, Manifest

CALL_SECONDS = 10
COMPUTE_UNIT: Manifest = {"vCPUs": "250m", "mem": "1Gi"}


class Size(NamedTuple):
    cpus: float
    gibibytes: int = 1

    @property
    def cpu_quantity(self) -> int | str:
        return int(self.cpus) if self.cpus == int(self.cpus) else f"{round(self.cpus * 1000)}m"

    @property
    def wire(self) -> Manifest:
        return {"vCPUs": self.cpu_quantity, "mem": f"{self.gibibytes}Gi"}

    @classmethod
    def read(cls, wire: Manifest) -> "Size":
        cpu = wire["vCPUs"]
        cpus = cpu if isinstance(cpu, int) else int(cpu.removesuffix("m")) / 1000
        return cls(cpus, int(wire["mem"].removesuffix("Gi")))


class CallFailed(ConnectionError):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status}: {text}")
        self.status = status


class Agent:
    """For a VM whose memory slots are 1Gi each. `runner` is its pod's manifest."""

    def __init__(self, client: Client, url: str, runner: Manifest) -> None:
        self.url = url
        self.permit: Size | None = None
        self._client = client
        self._pod = {key: runner["metadata"][key] for key in ("namespace", "name")}
        self._vm = runner["metadata"]["ownerReferences"][0]["name"]

    def message(self, wanted: Size) -> Manifest:
        return {
            "protoVersion": 7,
            "pod": self._pod,
            "computeUnit": COMPUTE_UNIT,
            "resources": wanted.wire,
            "lastPermit": self.permit and self.permit.wire,
            "metrics": {"loadAvg1M": 0.5},
        }

    def send(self, message: Manifest) -> Size:
        """One call, whose answer the agent does not take in."""
        status, body = post(self.url, orjson.dumps(message))
        if status != 200:
            raise CallFailed(status, body.decode())
        return Size.read(orjson.loads(body)["permit"])

    def ask(self, wanted: Size) -> Size:
        self.permit = self.send(self.message(wanted))
        return self.permit

    def resize(self, size: Size) -> None:
        guest = {"cpus": {"use": size.cpu_quantity}, "memorySlots": {"use": size.gibibytes}}
        self._client.patch("VirtualMachine", self._vm, {"spec": {"guest": guest}}, self._pod["namespace"])

    def grow(self, wanted: Size) -> Size:
        self.resize(permit := self.ask(wanted))
        return permit

    def shrink(self, size: Size) -> Size:
        self.resize(size)
        return self.ask(size)


def post(url: str, body: bytes, path: str = "/") -> tuple[int, bytes]:
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=CALL_SECONDS)) as link:
        link.request("POST", path, body)
        response = link.getresponse()
        return response.status, response.read()
