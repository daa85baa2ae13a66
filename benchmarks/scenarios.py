"""Workloads that need more than nodes and pods, after those of upstream's `scheduler_perf`.

Each comes with a check of its own rule, which like `checks` uses none of Berth's code.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from benchmarks import workloads
from benchmarks.workloads import GPU, TIMED, ZONES
from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Client, Manifest
from tests.devices import objects as devices
from tests.volumes import objects as volumes

_REPLICAS = 50
_DEVICES_A_NODE = 8
_VICTIMS_A_NODE = 4

Faults = Callable[[Client, dict[str, Manifest]], Iterator[str]]
"""Is given each timed pod's node, by the pod's name."""


class Scenario(NamedTuple):
    nodes: int
    pods: Sequence[Manifest]
    existing: Sequence[Manifest] = ()
    """Created before the scheduler starts."""
    faults: Faults = lambda client, node_of: iter(())
    churn: Callable[[int], Manifest] | None = None
    """Makes the bound pods that come and go while the clock runs."""
    node: Callable[[int], Manifest] = workloads.node
    settings: Mapping[str, str] = MappingProxyType({})
    """Berth's."""


def services(nodes: int, pods: int) -> Scenario:
    """Deployments behind Services, which the default constraints spread."""

    def replica(number: int) -> Manifest:
        pod = _member(number)
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": _app(number), "controller": True}
        pod["metadata"]["ownerReferences"] = [owner | {"uid": f"uid-{_app(number)}"}]
        return pod

    def owners(app: str) -> list[Manifest]:
        metadata, labels = {"name": app}, {"app": app}
        service = {"selector": labels, "clusterIP": "None"}
        template = objects.pod_template(app, labels=labels)["template"]
        replica_set = {"replicas": _REPLICAS, "selector": {"matchLabels": labels}, "template": template}
        return [
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": replica_set},
        ]

    def faults(_: Client, node_of: dict[str, Manifest]) -> Iterator[str]:
        for app, zones in _zones_by_app(node_of).items():
            if zones.total() == _REPLICAS and len(zones) < len(ZONES):
                yield f"{app} is spread as {dict(zones)}"

    existing = [each for first in range(0, pods, _REPLICAS) for each in owners(_app(first))]
    return Scenario(nodes, [*map(replica, range(pods))], existing, faults)


def affinity(nodes: int, pods: int) -> Scenario:
    """Groups of pods that each require one zone, whichever the first takes."""

    def member(number: int) -> Manifest:
        term = {"topologyKey": objects.ZONE, "labelSelector": {"matchLabels": {"app": _app(number)}}}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        return _member(number, affinity={"podAffinity": required})

    def faults(_: Client, node_of: dict[str, Manifest]) -> Iterator[str]:
        return (
            f"{app} is in {dict(zones)}" for app, zones in _zones_by_app(node_of).items() if len(zones) > 1
        )

    return Scenario(nodes, [*map(member, range(pods))], faults=faults)


def preemption(nodes: int, pods: int) -> Scenario:
    """A full cluster with a node for each pod, which must evict three of the four pods there."""
    count = min(nodes, max(pods // 2, 1))
    victims = [
        objects.pod(f"victim-{number}", 8, node=f"node-{number % count}", terminationGracePeriodSeconds=0)
        for number in range(count * _VICTIMS_A_NODE)
    ]

    def faults(client: Client, _: dict[str, Manifest]) -> Iterator[str]:
        # kube-scheduler evicts a few more than it must.
        if (spared := len(client.list("Pod", labelSelector="!timed"))) < count / 2:
            yield f"only {spared} pods were spared, and {count} could have been"

    urgent = [workloads.plain(number, "24", priorityClassName="urgent") for number in range(count)]
    return Scenario(count, urgent, [workloads.urgent_class(), *victims], faults)


def bound_volumes(nodes: int, pods: int) -> Scenario:
    """Each pod has a claim of its own, bound to a CSI volume in one zone."""
    zones = {f"pod-{number}": ZONES[number % len(ZONES)] for number in range(pods)}
    existing = [
        each
        for name, zone in zones.items()
        for each in volumes.bound(name, terms=[volumes.requiring(objects.ZONE, "In", zone)])
    ]

    def user(number: int) -> Manifest:
        claim = {"claimName": f"pod-{number}"}
        return workloads.plain(number, volumes=[{"name": "data", "persistentVolumeClaim": claim}])

    def faults(_: Client, node_of: dict[str, Manifest]) -> Iterator[str]:
        return (f"{name} is far from its volume" for name in zones if _zone(node_of[name]) != zones[name])

    return Scenario(nodes, [*map(user, range(pods))], existing, faults)


def claims(nodes: int, pods: int) -> Scenario:
    """Each pod has a ResourceClaim for one device, and there are twice as many devices as pods."""
    names = [f"pod-{number}" for number in range(pods)]
    hosts = range(min(2 * pods // _DEVICES_A_NODE + 1, nodes))
    slices = [devices.resource_slice(f"node-{number}", _DEVICES_A_NODE) for number in hosts]

    def faults(client: Client, node_of: dict[str, Manifest]) -> Iterator[str]:
        taken = set()
        for claim in client.list("ResourceClaim"):
            name, status = claim["metadata"]["name"], claim["status"]
            (result,) = status["allocation"]["devices"]["results"]
            if result["pool"] != node_of[name]["metadata"]["name"]:
                yield f"{name} is far from its device"
            if [each["name"] for each in status["reservedFor"]] != [name]:
                yield f"the claim of {name} is not reserved for it"
            if (device := (result["pool"], result["device"])) in taken:
                yield f"{device} is allocated twice"
            taken.add(device)

    existing = [devices.device_class(), *slices, *map(devices.claim, names)]
    return Scenario(nodes, [devices.user(name, labels=TIMED) for name in names], existing, faults)


def large_pods(nodes: int, pods: int) -> Scenario:
    """Pods of 15 kB, while others as large come and go."""

    def passer_by(number: int) -> Manifest:
        return workloads.enlarged(objects.pod(f"passing-{number}", node=f"node-{number % nodes}"))

    return Scenario(nodes, [workloads.enlarged(_member(number)) for number in range(pods)], churn=passer_by)


def gpus(nodes: int, pods: int) -> Scenario:
    """Pods of 24 sizes in turn, with up to 4 GPUs. Berth places them by least stranding."""

    def sized(number: int) -> Manifest:
        count = (1, 0, 1, 2, 1, 4, 1)[number % 7]
        cpu = (1 + number % 6) * max(count, 1)
        return workloads.plain(number, str(cpu), f"{4 * cpu}Gi", resources={GPU: count} if count else {})

    return Scenario(
        nodes, [*map(sized, range(pods))], node=workloads.gpu_node, settings={"scarce_resources": GPU}
    )


def _app(number: int) -> str:
    return f"app-{number // _REPLICAS}"


def _member(number: int, **spec: object) -> Manifest:
    return objects.pod(f"pod-{number}", "100m", "128Mi", labels=TIMED | {"app": _app(number)}, **spec)


def _zone(node: Manifest) -> str:
    return node["metadata"]["labels"][objects.ZONE]


def _zones_by_app(node_of: dict[str, Manifest]) -> dict[str, Counter[str]]:
    zones = defaultdict(Counter)
    for name, node in node_of.items():
        zones[_app(int(name.removeprefix("pod-")))][_zone(node)] += 1
    return zones


SCENARIOS: dict[str, Callable[[int, int], Scenario]] = {
    "services": services,
    "affinity": affinity,
    "preemption": preemption,
    "volumes": bound_volumes,
    "claims": claims,
    "large-pods": large_pods,
    "gpus": gpus,
}
