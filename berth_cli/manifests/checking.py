"""Checks an object's fields, so that a typo is reported and does not change a plan."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from berth.errors import FieldPath, Mistake
from berth.kube.schema import PARTLY_KNOWN, fields_of
from berth.model.base import Raw
from berth.model.quantity import nanos

_SCALARS = {"str": (str, "text"), "int": (int, "a whole number"), "bool": (bool, "true or false")}
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_CHOICES = {
    ("V1Toleration", "operator"): ("Equal", "Exists", "Gt", "Lt"),
    ("V1Toleration", "effect"): _EFFECTS,
    ("V1Taint", "effect"): _EFFECTS,
    ("V1LabelSelectorRequirement", "operator"): _OPERATORS,
    ("V1NodeSelectorRequirement", "operator"): (*_OPERATORS, "Gt", "Lt"),
    ("V1TopologySpreadConstraint", "whenUnsatisfiable"): ("DoNotSchedule", "ScheduleAnyway"),
    ("V1TopologySpreadConstraint", "nodeAffinityPolicy"): ("Honor", "Ignore"),
    ("V1TopologySpreadConstraint", "nodeTaintsPolicy"): ("Honor", "Ignore"),
    ("V1Container", "restartPolicy"): ("Always", "OnFailure", "Never"),
    ("V1ContainerPort", "protocol"): ("TCP", "UDP", "SCTP"),
}
_REQUIRED = {
    "V1PodSpec": ("containers",),
    "V1ContainerPort": ("containerPort",),
    "V1PodAffinityTerm": ("topologyKey",),
    "V1TopologySpreadConstraint": ("maxSkew", "topologyKey"),
    "V1LabelSelectorRequirement": ("key", "operator"),
    "V1NodeSelectorRequirement": ("key", "operator"),
    "RequestSpec": ("podSets", "provisioningClassName"),
    "PodSet": ("count", "podTemplateRef"),
}
_RESOURCES = ("cpu", "memory", "ephemeral-storage", "storage", "pods")
_OTHER_RESOURCE = re.compile(r"hugepages-.+|attachable-volumes-.+|.+/.+")
_UNIT = re.compile(r"([0-9.]{1,20}) ?([kmgtp])i?b?", re.IGNORECASE)
_ALIKE, _ALL_BUT_EQUAL = 0.7, 0.88


def checked(raw: Raw, *, stored: bool) -> Raw:
    """A copy without nulls, or a `Mistake`.

    What an API server `stored` may be of a later Kubernetes, so there an unknown field is a mistake only if
    it is spelt almost like a known field that the object lacks.
    """
    return _check_model(raw, f"V1{raw['kind']}", (), stored)


@lru_cache(maxsize=1024)
def nearest(word: str, choices: tuple[str, ...], likeness: float = _ALIKE) -> str:
    by_lower = {choice.lower(): choice for choice in choices}
    found = get_close_matches(normalize("NFKC", word[:100]).strip().lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[found[0]] if found else ""


def _check(value: Any, sort: str, path: FieldPath, stored: bool) -> Any:
    if sort == "str" and type(value) is str and not value.isascii():
        return value.encode(errors="replace").decode()  # JSON can spell half a character
    if sort in _SCALARS:
        return value if type(value) is _SCALARS[sort][0] else _converted(value, sort, path)
    if sort == "quantity":
        return _quantity(value, path)
    if sort.startswith("List["):
        _expect(value, list, "a list, with a dash before each item", path)
        return [_check(item, sort[5:-1], (*path, index), stored) for index, item in enumerate(value)]
    if sort == "resources":
        _expect(value, dict, "a mapping", path)
        _check_resources(value, path, stored)
        return {name: _quantity(amount, (*path, name)) for name, amount in value.items()}
    if sort.startswith("Dict[str, "):
        _expect(value, dict, "a mapping", path)
        inner = sort[10:-1]
        return {
            key: "" if item is None and inner == "str" else _check(item, inner, (*path, key), stored)
            for key, item in value.items()
        }
    return _check_model(value, sort, path, stored) if sort[0].isupper() else value


def _check_model(value: Any, model: str, path: FieldPath, stored: bool) -> Raw:
    _expect(value, dict, "a mapping", path)
    fields, result = fields_of(model), {}
    for name, item in value.items():
        if name not in fields:
            _check_unknown(name, value, model, path, stored=stored)
        if item is None:
            continue
        result[name] = _check(item, fields.get(name, "object"), (*path, name), stored)
        if not stored and item and item not in (choices := _CHOICES.get((model, name), (item,))):
            raise Mistake((*path, name), f"{_shown(item)} is none of {', '.join(choices)}")
    for name in () if stored else _REQUIRED.get(model, ()):
        if result.get(name) in (None, []):
            raise Mistake(path, f"{name} is missing")
    if model == "V1ResourceRequirements" and not stored:
        _check_within_limits(result, path)
    if model == "V1PodSpec" and not stored:
        _check_pod_level(result.get("resources", {}), (*path, "resources"))
    return result


def _check_unknown(name: str, owner: Raw, model: str, path: FieldPath, *, stored: bool) -> None:
    fields, lenient = fields_of(model), stored or model in PARTLY_KNOWN
    meant = nearest(name, tuple(fields), _ALL_BUT_EQUAL if lenient else _ALIKE)
    parts = {key: sort for key, sort in fields.items() if sort.startswith("V1") or sort in PARTLY_KNOWN}
    below = [key for key, sort in parts.items() if name in fields_of(sort)]
    is_misplaced = not stored and any(parts[key] in PARTLY_KNOWN for key in below)
    if lenient and (not meant or meant in owner) and not is_misplaced:
        return
    if below:
        raise Mistake((*path, name), f"unknown field here; it may belong under {below[-1]}")
    raise Mistake((*path, name), f'unknown field; did you mean "{meant}"?' if meant else "unknown field")


def _check_resources(names: Iterable[str], path: FieldPath, stored: bool) -> None:
    for name in names:
        if name in _RESOURCES or _OTHER_RESOURCE.fullmatch(name):
            continue
        if meant := "memory" if name == "mem" else nearest(name, _RESOURCES):
            raise Mistake((*path, name), f'unknown resource; did you mean "{meant}"?')
        if not stored:
            raise Mistake((*path, name), "unknown resource; others have a domain, as nvidia.com/gpu does")


def _check_pod_level(resources: Raw, path: FieldPath) -> None:
    cause = (
        "a pod's own resources take only cpu, memory and hugepages; put this under a container's resources"
    )
    if resources.get("claims"):
        raise Mistake((*path, "claims"), cause)
    for side in ("limits", "requests"):
        for name in resources.get(side, ()):
            if name not in ("cpu", "memory") and not name.startswith("hugepages-"):
                raise Mistake((*path, side, name), cause)


def _check_within_limits(resources: Raw, path: FieldPath) -> None:
    for name, request in resources.get("requests", {}).items():
        if nanos(request) > nanos(limit := resources.get("limits", {}).get(name, request)):
            raise Mistake((*path, "requests", name), f"{request} is above its limit of {limit}")


def _quantity(value: Any, path: FieldPath) -> str:
    if type(value) not in (str, int, float):
        raise Mistake(path, f"expected a quantity such as 500m or 2Gi, and found {_shown(value)}")
    text = str(value).strip()
    try:
        is_negative = nanos(text) < 0
    except ValueError as error:
        unit = _UNIT.fullmatch(text) if path[-1] != "cpu" else None
        cause = (
            f'"{text}" is not a quantity; did you mean {unit[1]}{unit[2].upper()}i?' if unit else str(error)
        )
        raise Mistake(path, cause) from None
    if is_negative:
        raise Mistake(path, f"{text} is below zero")
    return text


def _converted(value: Any, sort: str, path: FieldPath) -> int:
    if sort == "int" and type(value) is float and value.is_integer():
        return int(value)
    hint = "; put it in quotes" if sort == "str" and isinstance(value, int | float) else ""
    raise Mistake(path, f"expected {_SCALARS[sort][1]}, and found {_shown(value)}{hint}")


def _expect(value: Any, sort: type, described: str, path: FieldPath) -> None:
    if not isinstance(value, sort):
        raise Mistake(path, f"expected {described}, and found {_shown(value)}")


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value[:60]}"'
    return {dict: "a mapping", list: "a list", type(None): "nothing"}.get(type(value), str(value).lower())
