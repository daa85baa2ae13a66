"""Judges placements by the rules that the workloads use, with none of Berth's code."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

from kubernetes.utils import parse_quantity

from berth_cli.sandbox.client import Manifest

_amount = functools.cache(parse_quantity)


def require_right(nodes: list[Manifest], pods: list[Manifest]) -> None:
    if wrong := list(faults(nodes, pods)):
        raise AssertionError(f"{len(wrong)} wrong placements, such as: {wrong[0]}")


def faults(nodes: list[Manifest], pods: list[Manifest]) -> Iterator[str]:
    """Each way in which these pods, which should all be bound, are placed wrongly."""
    by_name = {node["metadata"]["name"]: node for node in nodes}
    pods_on = defaultdict(list)
    for pod in pods:
        name, node = pod["metadata"]["name"], pod["spec"].get("nodeName")
        if node not in by_name:
            yield f"{name} is on no node"
            continue
        pods_on[node].append(pod)
        if not _selects(pod, by_name[node]):
            yield f"{name} does not select {node}"
    for name, residents in pods_on.items():
        yield from _crowding(by_name[name], residents)
    # In every workload, a constraint selects just the pods that carry it.
    for key, skew in {constraint for pod in pods for constraint in _spreads(pod)}:
        counts = Counter()
        for name, node in by_name.items():
            counts[node["metadata"]["labels"][key]] += sum(bool(_spreads(pod)) for pod in pods_on[name])
        if max(counts.values()) - min(counts.values()) > skew:
            yield f"the spread over {key} is {dict(counts)}"


def round_robin(nodes: list[Manifest], pods: list[Manifest]) -> list[str]:
    """A node for each pod, for the subject that has no scheduler."""
    turns = itertools.cycle(nodes)
    return [next(node for node in turns if _selects(pod, node))["metadata"]["name"] for pod in pods]


def _crowding(node: Manifest, pods: list[Manifest]) -> Iterator[str]:
    name = node["metadata"]["name"]
    used = Counter(pods=len(pods))
    for pod in pods:
        for container in pod["spec"]["containers"]:
            used.update({key: _amount(value) for key, value in container["resources"]["requests"].items()})
    for resource, amount in used.items():
        if amount > _amount(node["status"]["allocatable"].get(resource, "0")):
            yield f"{name} is over its {resource}"
    if sum(map(_repels, pods)) > 1:
        yield f"{name} has pods that repel each other"


def _repels(pod: Manifest) -> bool:
    terms = pod["spec"].get("affinity", {}).get("podAntiAffinity", ())
    return "requiredDuringSchedulingIgnoredDuringExecution" in terms


def _selects(pod: Manifest, node: Manifest) -> bool:
    return pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()


def _spreads(pod: Manifest) -> list[tuple[str, int]]:
    return [
        (each["topologyKey"], each["maxSkew"]) for each in pod["spec"].get("topologySpreadConstraints", ())
    ]
