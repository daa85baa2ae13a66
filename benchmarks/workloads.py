"""The nodes and pods of the benchmarks. Every subject gets the very same manifests."""

from collections.abc import Callable

from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Manifest

ZONES = ("zone-a", "zone-b", "zone-c")
POOLS = ("general", "compute", "memory", "batch")
TIMED = {"timed": "true"}
"""The label of the pods whose Bindings are waited for."""


def node(number: int, pods: int = 110) -> Manifest:
    zone, labels = ZONES[number % len(ZONES)], {"pool": POOLS[number // len(ZONES) % len(POOLS)]}
    return objects.node(f"node-{number}", 32, "128Gi", pods=pods, zone=zone, labels=labels)


def roomy_node(number: int) -> Manifest:
    """A thousand of these hold both large requests of `neighbours` at once."""
    return node(number, pods=250)


def bound_pod(number: int, nodes: int) -> Manifest:
    """One of the pods that run already, in groups of 50 replicas."""
    labels = {"app": f"app-{number // 50}"}
    return objects.pod(f"bound-{number}", "100m", "128Mi", node=f"node-{number % nodes}", labels=labels)


def oversized_pod(number: int) -> Manifest:
    """A pod that waits for CPU, which every departing pod gives back and no node has enough of."""
    return objects.pod(f"parked-{number}", 33 + number % 20, "1Gi")


def oversized_indexed_pod(number: int) -> Manifest:
    """The same, with a label of its own, as an indexed Job or a StatefulSet gives each pod."""
    return objects.pod(f"parked-{number}", 33, "1Gi", labels={"index": str(number)})


def plain(number: int, cpu: str = "100m", memory: str = "128Mi", **spec: object) -> Manifest:
    return objects.pod(f"pod-{number}", cpu, memory, labels=TIMED, **spec)


def spread(number: int) -> Manifest:
    return plain(number, topologySpreadConstraints=[zone_spread(TIMED)])


def zone_spread(labels: dict[str, str]) -> Manifest:
    return {
        "maxSkew": 1,
        "topologyKey": objects.ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": labels},
    }


def anti_affinity(number: int) -> Manifest:
    term = {"topologyKey": objects.HOST, "labelSelector": {"matchLabels": TIMED}}
    return plain(
        number, affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    )


def mixed(number: int) -> Manifest:
    """200 shapes in turn: 25 sizes, each with no selector, or one of three zones, or one of four pools."""
    selectors = [{}, *({objects.ZONE: zone} for zone in ZONES), *({"pool": pool} for pool in POOLS)]
    size, selector = divmod(number % 200, len(selectors))
    cpu, memory = divmod(size, 5)
    return plain(number, f"{100 << cpu}m", f"{128 << memory}Mi", nodeSelector=selectors[selector])


WORKLOADS: dict[str, Callable[[int], Manifest]] = {
    "plain": plain,
    "spread": spread,
    "anti-affinity": anti_affinity,
    "mixed": mixed,
}
