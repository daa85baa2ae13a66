"""What a noisy tenant does in its own namespace, and what it must get all the same."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks import workloads
from berth.model.requests.record import read_record
from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Manifest
from berth_cli.sandbox.control_plane import Sandbox
from tests.devices import objects as devices
from tests.support.webhook import Webhook

NAMESPACE = "noisy"
NODES = 1000
_REQUEST = "ProvisioningRequest"


class Size(NamedTuple):
    nodes: int
    webhook_seconds: int

    def of(self, count: int) -> int:
        """Counts are given for `NODES` nodes, and shrink with the cluster."""
        return max(count * self.nodes // NODES, 1)


class Noise(NamedTuple):
    manifests: list[Manifest]
    """Created while the clock runs."""
    is_served: Callable[[], bool]
    check: Callable[[], None] = lambda: None
    """What is too costly to ask while the clock runs."""


@contextlib.contextmanager
def odd_name(sandbox: Sandbox, size: Size) -> Iterator[Noise]:
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web\npdb", "namespace": NAMESPACE},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}},
    }
    pod = objects.pod("web", namespace=NAMESPACE, labels={"app": "web"})
    yield Noise([budget, pod], lambda: _are_bound(sandbox, "web"))


@contextlib.contextmanager
def slow_webhook(sandbox: Sandbox, size: Size) -> Iterator[Noise]:
    names = [f"hooked-{number}" for number in range(size.of(100))]
    pods = [objects.pod(name, namespace=NAMESPACE, labels={"app": "hooked"}) for name in names]
    with Webhook(sandbox, NAMESPACE, "pods/binding", timeout=size.webhook_seconds) as webhook:

        def check() -> None:
            assert set(names) <= set(webhook.held), "some Bindings never met the webhook"

        yield Noise(pods, lambda: _are_bound(sandbox, "hooked"), check)


@contextlib.contextmanager
def costly_selector(sandbox: Sandbox, size: Size) -> Iterator[Noise]:
    def gpus(node: int) -> list[Manifest]:
        return [devices.device(f"gpu-{at}", uuid=_uuid("present", node, at)) for at in range(8)]

    def claim(name: str) -> Manifest:
        wanted = ",".join(f'"{_uuid(name, at)}"' for at in range(400))
        return devices.claim(
            name, devices.wanting(1, devices.has("uuid", f"in [{wanted}]")), namespace=NAMESPACE
        )

    def are_told() -> bool:
        pods = sandbox.client.list("Pod", NAMESPACE, labelSelector="app=picky")
        return all(_condition(pod, "PodScheduled") == "False" for pod in pods)

    slices = [devices.resource_slice(f"node-{node}", gpus(node)) for node in range(size.of(100))]
    sandbox.client.create_all([devices.device_class(), *slices])
    names = [f"picky-{number}" for number in range(8)]
    pods = [devices.user(name, namespace=NAMESPACE, labels={"app": "picky"}) for name in names]
    yield Noise([*map(claim, names), *pods], are_told)


def spread_request(sandbox: Sandbox, size: Size) -> contextlib.AbstractContextManager[Noise]:
    labels = {"app": "spread"}
    spread = {"labels": labels, "topologySpreadConstraints": [workloads.zone_spread(labels)]}
    return _large_request(sandbox, "spread", size.of(16_384), **spread)


def plain_request(sandbox: Sandbox, size: Size) -> contextlib.AbstractContextManager[Noise]:
    return _large_request(sandbox, "plain", size.of(100_000))


@contextlib.contextmanager
def _large_request(sandbox: Sandbox, name: str, pods: int, **spec: object) -> Iterator[Noise]:
    client = sandbox.client
    client.create(objects.pod_template(name, "100m", "128Mi", namespace=NAMESPACE, **spec))

    def check() -> None:
        booking = read_record(client.get(_REQUEST, name, NAMESPACE)["status"]["provisioningClassDetails"])
        assert sum(bool(slot.node) for slot in booking.slots) == pods, f"{name} is not booked whole"

    yield Noise(
        [objects.request(name, {name: pods}, namespace=NAMESPACE)],
        lambda: _condition(client.get(_REQUEST, name, NAMESPACE), "Provisioned") == "True",
        check,
    )


def _uuid(*seed: object) -> str:
    """Shorter than a real one, so that 400 stay within the API server's 10 KiB for an expression."""
    return f"GPU-{hashlib.sha256(repr(seed).encode()).hexdigest()[:16]}"


def _are_bound(sandbox: Sandbox, app: str) -> bool:
    return not sandbox.client.list(
        "Pod", NAMESPACE, labelSelector=f"app={app}", fieldSelector="spec.nodeName="
    )


def _condition(raw: Manifest, type: str) -> str | None:
    conditions = raw.get("status", {}).get("conditions", ())
    return next((each["status"] for each in conditions if each["type"] == type), None)
