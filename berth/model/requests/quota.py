"""A ResourceQuota, and what the API server charges one for a pod."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from berth.model.base import Raw, SlimModel
from berth.model.effective import effective_requests
from berth.model.quantity import Amounts, amount, total
from berth.model.requests.admission import Defaults
from berth.model.selectors import Requirement
from berth.model.shape import Shape

CLAIMS = "count/resourceclaims.resource.k8s.io"
DEVICES = ".deviceclass.resource.k8s.io/devices"
"""Follows the name of a DeviceClass."""

_COMPUTE = ("cpu", "memory")


class Charge(NamedTuple):
    """What one pod counts for."""

    amounts: Amounts
    """By the names that quotas use."""
    scopes: Mapping[str, str] | None = None
    """The scopes that it is in, with its PriorityClass as that scope's value. None if they are not known."""
    unspecified: frozenset[str] = frozenset()
    """The cpu and memory that a container leaves out. A quota of one of these refuses the pod."""


class ResourceQuota(SlimModel):
    namespace: str
    name: str
    hard: Amounts = {}
    used: Amounts = {}
    scopes: tuple[Requirement, ...] = ()

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        spec, used = raw.get("spec") or {}, (raw.get("status") or {}).get("used") or {}
        selected = (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
        scopes = [Requirement(key=name, operator="Exists") for name in spec.get("scopes") or ()]
        scopes += [
            Requirement(key=each["scopeName"], operator=each["operator"], values=each.get("values") or ())
            for each in selected
        ]
        return cls(
            namespace=raw["metadata"].get("namespace") or "default",
            name=raw["metadata"]["name"],
            hard=_amounts(spec.get("hard") or {}),
            used=_amounts(used),
            scopes=tuple(scopes),
        )

    def covers(self, charge: Charge) -> bool:
        return charge.scopes is None or all(each.accepts(charge.scopes.get(each.key)) for each in self.scopes)


def resource_of(name: str) -> str:
    """The resource that a quota's name counts."""
    return name.removeprefix("requests.").removeprefix("limits.")


def quota_amounts(requests: Amounts, limits: Amounts) -> Amounts:
    """Quotas have two names for a pod, and for the requests of built-in resources."""
    found = {"pods": 1, "count/pods": 1}
    for name, value in requests.items():
        if name != "pods":
            found |= {f"requests.{name}": value} | ({} if "/" in name else {name: value})
    limited = limits.keys() & {*_COMPUTE, "ephemeral-storage"}
    return found | {f"limits.{name}": limits[name] for name in limited}


def charge_of(spec: Raw, shape: Shape, defaults: Defaults) -> Charge:
    """`spec` is as `admitted` gives it, which leaves out default limits and the default class's name."""
    usual: dict[str, str] = {}
    for limit_range in reversed(list(defaults.limit_ranges)):
        usual |= limit_range.limits
    own = spec.get("resources") or {}
    groups = {
        group: [
            each | {"resources": _with_limits(each["resources"], usual)} for each in spec.get(group) or ()
        ]
        for group in ("containers", "initContainers")
    }
    # Limits add up over containers, init containers and sidecars as requests do.
    limited = {group: list(map(_limits_as_requests, containers)) for group, containers in groups.items()}
    limits, _ = effective_requests(_limits_as_requests({"resources": own}) | limited, {})
    overhead = {
        name: amount(name, each) for name, each in (spec.get("overhead") or {}).items() if name in limits
    }
    amounts = quota_amounts(effective_requests(spec, {})[0], total((limits, overhead)))

    parts = [each["resources"] for containers in groups.values() for each in containers]
    is_best_effort = not any(
        amount(name, (part.get(side) or {}).get(name, 0))
        for part in (own, *parts)
        for side in ("requests", "limits")
        for name in _COMPUTE
    )
    scopes = {
        "BestEffort" if is_best_effort else "NotBestEffort": "",
        "Terminating" if spec.get("activeDeadlineSeconds") else "NotTerminating": "",
    }
    if priority_class := spec.get("priorityClassName") or _default_class(defaults):
        scopes["PriorityClass"] = priority_class
    if _looks_across_namespaces(shape):
        scopes["CrossNamespacePodAffinity"] = ""
    is_pod_level = bool(own.get("requests") or own.get("limits"))
    return Charge(amounts, scopes, frozenset() if is_pod_level else _unspecified(parts))


def _amounts(quantities: Mapping[str, str]) -> Amounts:
    return {name: amount(resource_of(name), quantity) for name, quantity in quantities.items()}


def _with_limits(resources: Raw, usual: Mapping[str, str]) -> Raw:
    return resources | {"limits": {**usual, **(resources.get("limits") or {})}}


def _limits_as_requests(holder: Raw) -> Raw:
    return holder | {"resources": {"requests": holder["resources"].get("limits")}}


def _unspecified(containers: list[Raw]) -> frozenset[str]:
    return frozenset(
        prefix + name
        for resources in containers
        for prefix, side in (("", "requests"), ("requests.", "requests"), ("limits.", "limits"))
        for name in _COMPUTE
        if name not in resources[side]
    )


def _default_class(defaults: Defaults) -> str:
    usual = [(each.value, name) for name, each in defaults.priority_classes.items() if each.global_default]
    return min(usual, default=(0, ""))[1]


def _looks_across_namespaces(shape: Shape) -> bool:
    sides = (shape.affinity.pod_affinity, shape.affinity.pod_anti_affinity)
    terms = [term for side in sides for term in side.required]
    terms += [each.pod_affinity_term for side in sides for each in side.preferred]
    return any(term.namespaces or term.namespace_selector is not None for term in terms)
