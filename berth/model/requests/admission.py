"""Completes a pod's spec as the API server would on storing it, so that it is measured at its true size.

This covers defaulting, the admission plugins that are on by default, and ExtendedResourceToleration. What
webhooks add cannot be known.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import NamedTuple

from berth.model.base import Raw
from berth.model.constraints import PREFERRED, REQUIRED, Toleration
from berth.model.limits import CONTAINERS, RESOURCES
from berth.model.node import Taint
from berth.model.requests.template import LimitRange, PriorityClass, RuntimeClass

_TOLERATED_FOR_A_WHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_BUILT_IN = {
    "system-cluster-critical": PriorityClass(value=2_000_000_000),
    "system-node-critical": PriorityClass(value=2_000_001_000),
}


class Defaults(NamedTuple):
    limit_ranges: Iterable[LimitRange]
    """Those of the pod's namespace."""
    runtime_classes: Mapping[str, RuntimeClass]
    priority_classes: Mapping[str, PriorityClass]
    tolerates_extended_resources: bool = False
    """Whether the API server runs ExtendedResourceToleration."""


class Absent(LookupError):
    """An object that the pod needs does not exist."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(f'{kind} "{name}" not found')
        self.kind = kind


def admitted(spec: Raw, labels: Mapping[str, str], defaults: Defaults) -> Raw:
    """A completed copy of the spec. Raises `Absent`, or `ValueError` if the pod would be rejected."""
    spec = with_default_requests(spec)
    containers = _containers(spec)
    for container in containers:
        for port in container.get("ports") or () if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port["containerPort"]
    _apply_limit_ranges(containers, defaults.limit_ranges)
    _tolerate_brief_outages(spec)
    if defaults.tolerates_extended_resources:
        _tolerate_extended_resources(spec, containers)
    _resolve_priority(spec, defaults.priority_classes)
    _apply_runtime_class(spec, defaults.runtime_classes)
    _merge_label_keys(spec, labels)
    return spec


def with_default_requests(spec: Raw) -> Raw:
    """A copy in which limits stand in for missing requests."""
    spec = deepcopy(spec)
    for container in _containers(spec):
        resources = container["resources"] = container.get("resources") or {}
        resources["requests"] = (resources.get("limits") or {}) | (resources.get("requests") or {})
    _default_pod_level_requests(spec, _containers(spec))
    return spec


def _containers(spec: Raw) -> list[Raw]:
    return [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]


def _default_pod_level_requests(spec: Raw, containers: list[Raw]) -> None:
    resources = spec.get("resources") or {}
    asked = {resource for container in containers for resource in container["resources"]["requests"]}
    limits = resources.get("limits") or {}
    from_limits = {
        name: limits[name] for name in limits if name not in asked or name.startswith("hugepages-")
    }
    resources["requests"] = from_limits | (resources.get("requests") or {})


def _apply_limit_ranges(containers: list[Raw], limit_ranges: Iterable[LimitRange]) -> None:
    """The first to give a default for a resource wins."""
    usual: dict[str, str] = {}
    for limit_range in reversed(list(limit_ranges)):
        usual |= limit_range.requests
    if problem := CONTAINERS.excess(len(containers)) or RESOURCES.excess(len(usual)):
        raise ValueError(problem)
    for container in containers:
        container["resources"]["requests"] = usual | container["resources"]["requests"]


def _tolerate_brief_outages(spec: Raw) -> None:
    own = spec["tolerations"] = spec.get("tolerations") or []
    for key in _TOLERATED_FOR_A_WHILE:
        taint = Taint(key=key, effect="NoExecute")
        if not any(Toleration.model_validate(each | {"operator": "Exists"}).tolerates(taint) for each in own):
            own.append({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})


def is_extended_resource(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name and not name.startswith("requests.")


def _tolerate_extended_resources(spec: Raw, containers: list[Raw]) -> None:
    asked = {name for container in containers for name in container["resources"]["requests"]}
    for name in sorted(filter(is_extended_resource, asked)):
        toleration = {"key": name, "operator": "Exists", "effect": "NoSchedule"}
        if toleration not in spec["tolerations"]:
            spec["tolerations"].append(toleration)


def _resolve_priority(spec: Raw, classes: Mapping[str, PriorityClass]) -> None:
    if name := spec.get("priorityClassName"):
        found = classes.get(name) or _BUILT_IN.get(name)
        if found is None:
            raise Absent("PriorityClass", name)
    else:
        usual = [each for each in classes.values() if each.global_default]
        found = min(usual, key=lambda each: each.value, default=PriorityClass())
    spec["priority"], spec["preemptionPolicy"] = found.value, found.preemption_policy


def _apply_runtime_class(spec: Raw, classes: Mapping[str, RuntimeClass]) -> None:
    if not (name := spec.get("runtimeClassName")):
        return
    if (found := classes.get(name)) is None:
        raise Absent("RuntimeClass", name)
    selector = spec.get("nodeSelector") or {}
    for key, value in found.node_selector.items():
        if selector.get(key, value) != value:
            raise ValueError(f'its nodeSelector {key} conflicts with that of RuntimeClass "{name}"')
    spec["nodeSelector"] = selector | found.node_selector
    spec["overhead"] = found.overhead
    spec["tolerations"] += [each for each in found.tolerations if each not in spec["tolerations"]]


def pod_terms(spec: Raw) -> Iterator[Raw]:
    for side in ("podAffinity", "podAntiAffinity"):
        rules = (spec.get("affinity") or {}).get(side) or {}
        yield from rules.get(REQUIRED) or ()
        yield from (each["podAffinityTerm"] for each in rules.get(PREFERRED) or ())


def _merge_label_keys(spec: Raw, labels: Mapping[str, str]) -> None:
    for term in pod_terms(spec):
        added = [
            {"key": key, "operator": operator, "values": [labels[key]]}
            for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
            for key in term.get(field) or ()
            if key in labels
        ]
        if added and (selector := term.get("labelSelector")) is not None:
            selector["matchExpressions"] = [*(selector.get("matchExpressions") or ()), *added]
