"""What the pods of a GPU trace are given to: Berth's placement code alone, or schedulers on a sandbox."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import load
from benchmarks.trace import Burst, Task, Trace
from benchmarks.workloads import GPU
from berth.model.claims import device_takes
from berth.model.kinds import KINDS
from berth.model.pod import Pod
from berth.placement.placer import Placement, Placer
from berth.placement.snapshot import Snapshot
from berth.settings import Settings
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.replica import Replica

STRANDING, DEFAULT, BIN_PACKING = "least-stranding", "default", "bin-packing"
SHARING = "--feature-gates=DRAConsumableCapacity=true"
_WEIGHTS = {GPU: 10, "cpu": 1, "memory": 1}
SETTINGS = {
    STRANDING: {"scarce_resources": GPU},
    DEFAULT: {},
    BIN_PACKING: {"bin_packing": ",".join(f"{name}={weight}" for name, weight in _WEIGHTS.items())},
}
_MOST_ALLOCATED = {
    "type": "MostAllocated",
    "resources": [{"name": name, "weight": weight} for name, weight in _WEIGHTS.items()],
}
PROFILES = {
    DEFAULT: {},
    BIN_PACKING: {
        "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
        "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": _MOST_ALLOCATED}}],
    },
}
"""kube-scheduler's."""
_KINDS = {kind.resource.kind: kind for kind in KINDS.values() if "alpha" not in kind.resource[0]}
_LULL_SECONDS = 0.5


class Place(NamedTuple):
    node: str
    devices: tuple[str, ...] = ()


class InProcess:
    """Places one pod at a time on a snapshot. A refused pod is tried again after pods have ended."""

    def __init__(self, trace: Trace, settings: dict[str, str], seed: int) -> None:
        self._trace, self._snapshot = trace, Snapshot(Settings(**settings))
        self._placer = Placer(self._snapshot, seed)
        self._waiting: dict[str, Task] = {}
        self._models: dict[Task, Pod] = {}
        for raw in (*trace.nodes(), *trace.devices()):
            kind = _KINDS[raw["kind"]]
            self._snapshot.put_object(kind, kind.key(raw), kind.model.cut(raw))

    def serve(self, burst: Burst) -> None:
        for name in burst.ending:
            self._snapshot.drop_hold(name)
            self._waiting.pop(name, None)
        refused = set[Task]()
        for name, task in ((self._waiting if burst.ending else {}) | burst.arriving).items():
            if task not in refused and self._place(name, task):
                self._waiting.pop(name, None)
            else:
                self._waiting[name] = task
                refused.add(task)

    def placed(self) -> set[str]:
        return set(self._snapshot.holds)

    def places(self) -> dict[str, Place]:
        return {
            name: Place(hold.node, tuple(g.device for take in device_takes(hold.takes) for g in take.grants))
            for name, hold in self._snapshot.holds.items()
        }

    def _place(self, name: str, task: Task) -> bool:
        if task not in self._models:
            raw = self._trace.pod(name, task)
            self._models[task] = Pod.cut(raw | {"metadata": raw["metadata"] | {"uid": name}})
        ((_, decision),) = self._placer.place([self._models[task]._replace(uid=name, name=name)])
        return isinstance(decision, Placement)


class Live:
    """Creates each burst at once, and waits until every pod is bound or refused."""

    def __init__(self, trace: Trace, sandbox: Sandbox) -> None:
        self._trace, self._client = trace, sandbox.client
        self._living = set[str]()
        load.create(self._client, (*trace.nodes(), *trace.devices()))

    def serve(self, burst: Burst) -> None:
        trace, client = self._trace, self._client
        for name in burst.ending:
            client.delete("Pod", name)
        if trace.shared:
            load.create(client, (trace.claim(*each) for each in burst.arriving.items() if each[1].gpus))
        load.create(client, (trace.pod(*each, own_claim=True) for each in burst.arriving.items()))
        self._living = (self._living - set(burst.ending)) | set(burst.arriving)
        seen, since = None, time.monotonic()
        while True:
            unbound = client.list("Pod", fieldSelector="spec.nodeName=")
            now = {pod["metadata"]["name"]: bool(pod["status"].get("conditions")) for pod in unbound}
            if now != seen:
                seen, since = now, time.monotonic()
            # A pod that was refused before may yet get room that has been freed since.
            if not now or (all(now.values()) and time.monotonic() > since + _LULL_SECONDS):
                break
            assert time.monotonic() < since + load.STALL_SECONDS, "some pods are neither bound nor refused"
            time.sleep(0.1)
        self._placed = self._living - now.keys()

    def placed(self) -> set[str]:
        return self._placed

    def places(self) -> dict[str, Place]:
        pods = self._client.list("Pod", fieldSelector="spec.nodeName!=")
        devices = {
            claim["metadata"]["name"]: tuple(each["device"] for each in allocation["devices"]["results"])
            for claim in (self._client.list("ResourceClaim") if self._trace.shared else ())
            if (allocation := claim["status"].get("allocation"))
        }
        nodes = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in pods}
        return {name: Place(node, devices.get(name, ())) for name, node in nodes.items()}


@contextlib.contextmanager
def two_replicas(sandbox: Sandbox, settings: dict[str, str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        replicas = []
        for name in ("first", "second"):
            log = sandbox.directory / f"{name}.log"
            replicas.append(Replica(sandbox.kubeconfig, log, redis_url=sandbox.redis_url, **settings))
            stack.callback(replicas[-1].kill)
        for replica in replicas:
            replica.wait_ready(timeout=600)
        yield
