"""What a scene works with. Each scene has a pool of nodes to itself, so none depends on another."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Client, Manifest

T = TypeVar("T")

POOL_LABEL = "berth/demo-pool"
TIMEOUT_SECONDS = 60.0


class SceneFailed(Exception):
    """What a scene is there to show did not happen."""


class Finding(NamedTuple):
    """One row of the closing table."""

    subject: str
    seen: str


@dataclass(frozen=True)
class Scene:
    """`name` also names its namespace and pool. `settings` are what it needs of Berth, as for `Replica`."""

    name: str
    title: str
    play: Callable[["Stage"], Iterator[Finding]]
    settings: Mapping[str, Any] = field(default_factory=dict)


class Stage:
    def __init__(self, client: Client, name: str, berth_url: str, timeout: float = TIMEOUT_SECONDS) -> None:
        self.client = client
        self.namespace = name
        self.berth_url = berth_url
        self.pool = {POOL_LABEL: name}
        self._timeout = timeout
        client.create(objects.namespace(name))

    @property
    def here(self) -> dict[str, Any]:
        """Arguments for the builders in `objects` that keep a pod, template or VM in this scene."""
        return {"namespace": self.namespace, "nodeSelector": self.pool}

    def add_nodes(self, count: int, **shape: Any) -> list[Manifest]:
        names = (f"{self.namespace}-{number}" for number in range(count))
        return self.client.create_all(objects.node(name, labels=self.pool, **shape) for name in names)

    def until(self, what: str, condition: Callable[[], T | None]) -> T:
        """The first true result of `condition`. `what` completes the sentence "waited for ..."."""
        deadline = time.monotonic() + self._timeout
        while not (result := condition()):
            if time.monotonic() > deadline:
                raise SceneFailed(f"waited {self._timeout:g} s for {what}")
            time.sleep(0.2)
        return result

    def submit(self, pods: Iterable[Manifest]) -> tuple[list[Manifest], list[Manifest]]:
        """Create pods and wait for Berth's answer to each. Returns those bound and those refused."""
        names = {name_of(pod) for pod in self.client.create_all(pods)}

        def answered() -> list[Manifest] | None:
            ours = [pod for pod in self.pods() if name_of(pod) in names]
            return ours if all(condition_of(pod, "PodScheduled") for pod in ours) else None

        ours = self.until(f"an answer to each of {len(names)} pods", answered)
        return [pod for pod in ours if node_of(pod)], [pod for pod in ours if not node_of(pod)]

    def pods(self) -> list[Manifest]:
        return self.client.list("Pod", self.namespace)


def expect(happened: object, otherwise: str) -> None:
    if not happened:
        raise SceneFailed(otherwise)


def name_of(manifest: Manifest) -> str:
    return str(manifest["metadata"]["name"])


def node_of(pod: Manifest) -> str:
    """Empty while the pod is not bound."""
    return str(pod["spec"].get("nodeName", ""))


def condition_of(manifest: Manifest, type: str) -> Manifest:
    """Empty while the object has no condition of that type."""
    return next(
        (each for each in manifest.get("status", {}).get("conditions", ()) if each["type"] == type), {}
    )
