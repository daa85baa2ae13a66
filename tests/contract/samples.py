"""A small cluster, and pods that between them make every rule refuse. Add to these if yours refuses none."""

from berth_cli.sandbox.objects import ZONE, namespace, node, pod
from tests.devices import objects as devices
from tests.support.constraints import avoiding, near, skew, spread, term
from tests.volumes import objects as volumes

GPU = "nvidia.com/gpu"
SELECTED_LABEL = "app"
"""The only one that these pods' selectors read."""
_WEB = {"labels": {SELECTED_LABEL: "web"}}
_PORT = {"name": "main", "ports": [{"hostPort": 80}], "resources": {"requests": {"cpu": "1"}}}
_BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_DRIVER_CLAIM = {
    "apiVersion": "resource.k8s.io/v1alpha2",
    "kind": "ResourceClaim",
    "metadata": {"name": "negotiated", "namespace": "default"},
    "spec": {"resourceClassName": "any"},
    "status": {"allocation": {"shareable": True, "availableOnNodes": {"nodeSelectorTerms": [_BY_NAME]}}},
}


def _own(rule, value):
    """The labels and annotations that the rule says it reads."""
    return {
        "labels": dict.fromkeys(rule.labels, value),
        "annotations": dict.fromkeys(rule.annotations, value),
    }


def cluster_for(rule):
    """Other pods are put on node `a`."""
    return [
        node("a", zone="east", **_own(rule, "1")),
        node("b", zone="east", resources={GPU: 4}, **_own(rule, "2")),
        node("c", zone="west"),
        node("tainted", taints=[{"key": "team", "effect": "NoSchedule"}]),
        node("cordoned", unschedulable=True),
        namespace("default"),
        volumes.storage_class("fast", volumes.DRIVER),
        volumes.csi_driver(storageCapacity=True),
        volumes.csi_node("a", 1),
        volumes.capacity("on-a", "100Gi", on="a"),
        volumes.capacity("on-b", "200Gi", on="b"),
        *volumes.bound("zoned", labels={ZONE: "east"}),
        *volumes.bound("local", on="a"),
        *volumes.bound("exclusive", modes=["ReadWriteOncePod"]),
        devices.device_class(),
        devices.claim_template("one"),
        devices.resource_slice("a", 1),
        devices.resource_slice("b", 2),
        _DRIVER_CLAIM,
    ]


def pods_for(rule):
    """By name."""
    options = {
        "plain": {},
        "large": {"cpu": 4},
        "gpu": {"resources": {GPU: 1}},
        "unsupported": {"workloadRef": {"name": "w"}},
        "featured": {"hostNetwork": True, "hostUsers": False},
        "pinned": {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [_BY_NAME]}}}},
        "eastern": {"nodeSelector": {ZONE: "east"}},
        "ganged": {
            "annotations": {
                "berth/gang": "g",
                "berth/gang-size": "1",
                "kueue.x-k8s.io/podset-required-topology": ZONE,
            }
        },
        "port": {"containers": [_PORT]},
        "web": _WEB,
        "spread": _WEB | spread(skew("web")),
        "near": near(term("web")),
        "apart": _WEB | avoiding(term("web")),
        "zoned": {"volumes": volumes.mounts("zoned")},
        "local": {"volumes": volumes.mounts("local")},
        "exclusive": {"volumes": volumes.mounts("exclusive")},
        "disk": {"volumes": volumes.mounts({"gcePersistentDisk": {"pdName": "d"}})},
        "scratch": {"volumes": volumes.mounts(volumes.ephemeral("60Gi", "fast"))},
        "device": devices.from_template("one"),
        "negotiated": {"resourceClaims": [{"name": "c", "source": {"resourceClaimName": "negotiated"}}]},
    }
    if rule.labels or rule.annotations:
        options |= {f"own-{value}": _own(rule, value) for value in ("1", "2", "true")}
    return {name: pod(name, **{"cpu": 1} | given) for name, given in options.items()}
