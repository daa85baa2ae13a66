"""The nodes and pods of the benchmarks. Every subject gets the very same manifests."""

from collections.abc import Callable

from berth_cli.sandbox import objects
from berth_cli.sandbox.client import Manifest

ZONES = ("zone-a", "zone-b", "zone-c")
POOLS = ("general", "compute", "memory", "batch")
GPU = "nvidia.com/gpu"
TIMED = {"timed": "true"}
"""The label of the pods whose Bindings are waited for."""


def node(number: int, pods: int = 110) -> Manifest:
    zone, labels = ZONES[number % len(ZONES)], {"pool": POOLS[number // len(ZONES) % len(POOLS)]}
    return objects.node(f"node-{number}", 32, "128Gi", pods=pods, zone=zone, labels=labels)


def roomy_node(number: int) -> Manifest:
    """A thousand of these hold both large requests of `neighbours` at once."""
    return node(number, pods=250)


def gpu_node(number: int) -> Manifest:
    return objects.node(f"node-{number}", 64, "256Gi", resources={GPU: 8}, zone=ZONES[number % len(ZONES)])


def bound_pod(number: int, nodes: int) -> Manifest:
    """One of the pods that run already, in groups of 50 replicas."""
    labels = {"app": f"app-{number // 50}"}
    return objects.pod(f"bound-{number}", "100m", "128Mi", node=f"node-{number % nodes}", labels=labels)


def oversized_pod(number: int) -> Manifest:
    """A pod that waits for CPU, which every departing pod gives back and no node has enough of."""
    return objects.pod(f"parked-{number}", 33 + number % 20, "1Gi")


def unlike_oversized_pod(number: int) -> Manifest:
    """The same, with a label and a size of its own."""
    return objects.pod(f"parked-{number}", 33, f"{1024 + number}Mi", labels={"index": str(number)})


def urgent_class(policy: str = "PreemptLowerPriority") -> Manifest:
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return kind | {"metadata": {"name": "urgent"}, "value": 1000, "preemptionPolicy": policy}


def enlarged(pod: Manifest) -> Manifest:
    """With a sidecar, probes, mounts and an environment. The API server then sends about 15 kB for it."""
    mounts = [{"name": f"config-{at}", "mountPath": f"/etc/config/{at}", "readOnly": True} for at in range(4)]
    extras = {
        "env": [{"name": f"SETTING_{at}", "value": f"service-{at}.default.svc:8080"} for at in range(33)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        "livenessProbe": {"httpGet": {"path": "/live", "port": 8080}},
        "volumeMounts": mounts,
    }
    (main,) = pod["spec"]["containers"]
    pod["spec"]["containers"] = [main | extras, main | extras | {"name": "sidecar"}]
    pod["spec"]["volumes"] = [{"name": each["name"], "configMap": {"name": each["name"]}} for each in mounts]
    pod["metadata"]["annotations"] |= {
        f"example.com/checksum-{at}": "0123456789abcdef" * 4 for at in range(10)
    }
    return pod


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


def indexed(number: int) -> Manifest:
    """A label of its own, as an indexed Job or a StatefulSet gives each pod, and a wish to be alone."""
    term = {"topologyKey": objects.HOST, "labelSelector": {"matchLabels": TIMED}}
    wishes = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]}
    pod = plain(number, affinity={"podAntiAffinity": wishes})
    pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] = str(number)
    return pod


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
    "indexed": indexed,
    "mixed": mixed,
}
