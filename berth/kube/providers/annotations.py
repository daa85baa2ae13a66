"""Reads Cluster Autoscaler's annotations of a group's limits and of its nodes' shape."""

from collections.abc import Mapping

from berth.model.node import Node, Taint
from berth.model.quantity import amount

SMALLEST = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
LARGEST = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"

_RESOURCES = {"cpu": "cpu", "memory": "memory", "ephemeral-disk": "ephemeral-storage", "maxPods": "pods"}
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_USUAL_LABELS = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}


def limits(annotations: Mapping[str, str]) -> tuple[int, int]:
    """Raises `ValueError`."""
    smallest, largest = (_count(annotations, key) for key in (SMALLEST, LARGEST))
    if largest < smallest:
        raise ValueError(f"its max-size of {largest} is below its min-size of {smallest}")
    return smallest, largest


def template(
    annotations: Mapping[str, str], capacity: Mapping[str, str], labels: Mapping[str, str]
) -> Node | None:
    """The annotations override `capacity` and `labels`. None without cpu and memory. Raises `ValueError`."""
    own = {key.removeprefix(CAPACITY): text for key, text in annotations.items() if key.startswith(CAPACITY)}
    quantities = {"pods": "110", **capacity} | {
        name: own[key] for key, name in _RESOURCES.items() if key in own
    }
    if "gpu-count" in own:
        quantities[own.get("gpu-type") or "nvidia.com/gpu"] = own["gpu-count"]
    if not {"cpu", "memory"} <= quantities.keys():
        return None
    return Node(
        name="template",
        labels={**_USUAL_LABELS, **labels} | dict(each.partition("=")[::2] for each in _parts(own, "labels")),
        taints=tuple(map(_taint, _parts(own, "taints"))),
        allocatable={name: amount(name, quantity) for name, quantity in quantities.items()},
    )


def _count(annotations: Mapping[str, str], key: str) -> int:
    text = annotations.get(key, "0")
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise ValueError(f"its {key.partition('group-')[2]} is {text[:40]!r}, not a whole number")
    return int(text)


def _parts(own: Mapping[str, str], key: str) -> list[str]:
    return [part.strip() for part in own.get(key, "").split(",") if part.strip()]


def _taint(text: str) -> Taint:
    pair, _, effect = text.rpartition(":")
    if not pair or effect not in _EFFECTS:
        raise ValueError(f"its taint {text[:80]!r} is not written as key=value:Effect")
    key, _, value = pair.partition("=")
    return Taint(key=key, value=value, effect=effect)
