"""Finds a pod that is past a limit, and cuts it down. Both work on a shape's JSON, before it is parsed."""

from collections.abc import Iterator

from berth.model import limits
from berth.model.base import Raw
from berth.model.constraints import PREFERRED, REQUIRED, WHOLE_CLUSTER
from berth.model.limits import Limit

_HELD = ("labels", "requests", "padding", "ports", "mounts", "claims", "runner", "ticket")
"""What a bound pod takes from others, or is known to them by."""


def excess_in(fields: Raw) -> str:
    """The first limit on a number that the pod is past, or nothing."""
    for limit, count in _counts(fields):
        if count > limit.most:
            return limit.excess(count)
    return ""


def cut_down(fields: Raw, problem: str, *, bound: bool) -> Raw:
    """A pending pod keeps only the cause. A bound one is still charged, and repels no less than it asks."""
    kept = {"namespace": fields["namespace"], "priority": fields.get("priority"), "problem": problem}
    kept["gang"] = fields.get("gang")
    if not bound:
        return kept | {"requests": {"pods": 1}}
    if terms := ((fields.get("affinity") or {}).get("podAntiAffinity") or {}).get(REQUIRED):
        kept["affinity"] = {"podAntiAffinity": {REQUIRED: _fewer(terms, fields["namespace"])}}
    return kept | {name: fields.get(name) for name in _HELD}


def _counts(fields: Raw) -> Iterator[tuple[Limit, int]]:
    for limit, name in (
        (limits.LABELS, "labels"),
        (limits.CONTAINERS, "images"),
        (limits.RESOURCES, "requests"),
        (limits.TOLERATIONS, "tolerations"),
        (limits.SPREAD_CONSTRAINTS, "topologySpreadConstraints"),
        (limits.HOST_PORTS, "ports"),
        (limits.DEVICE_CLAIMS, "claims"),
        (limits.NODE_REQUIREMENTS, "nodeSelector"),
    ):
        if part := fields.get(name):
            yield limit, len(part)
    if mounts := fields.get("mounts"):
        yield (
            limits.VOLUMES,
            len(mounts.get("claims", ()))
            + max(len(mounts.get("disks", ())), len(mounts.get("attachables", ()))),
        )
    if fields.get("affinity") or fields.get("topologySpreadConstraints"):
        yield from _counts_in_rules(fields)


def _counts_in_rules(fields: Raw) -> Iterator[tuple[Limit, int]]:
    affinity = fields.get("affinity") or {}
    on_nodes = affinity.get("nodeAffinity") or {}
    terms = [
        *((on_nodes.get(REQUIRED) or {}).get("nodeSelectorTerms") or ()),
        *(each.get("preference") for each in on_nodes.get(PREFERRED) or ()),
    ]
    yield limits.NODE_TERMS, len(terms)
    yield limits.NODE_REQUIREMENTS, len(fields.get("nodeSelector") or ()) + sum(map(_length, terms))
    terms = []
    for side in filter(None, map(affinity.get, ("podAffinity", "podAntiAffinity"))):
        terms += side.get(REQUIRED) or ()
        terms += (each["podAffinityTerm"] for each in side.get(PREFERRED) or ())
    yield limits.POD_TERMS, len(terms)
    yield limits.POD_REQUIREMENTS, _requirements([*terms, *(fields.get("topologySpreadConstraints") or ())])


def _length(selector: Raw | None) -> int:
    return sum(
        len((selector or {}).get(name) or ()) for name in ("matchLabels", "matchExpressions", "matchFields")
    )


def _requirements(terms: list[Raw]) -> int:
    return sum(_length(term.get("labelSelector")) + _length(term.get("namespaceSelector")) for term in terms)


def _fewer(terms: list[Raw], namespace: str) -> list[Raw]:
    """Anti-affinity terms within the limits, which repel every pod that these do, wherever these do."""
    terms = [term for term in terms if term.get("labelSelector") is not None]  # the others match no pod
    if len(terms) <= limits.POD_TERMS.most and _requirements(terms) <= limits.POD_REQUIREMENTS.most:
        return terms
    by_key: dict[str, list[Raw]] = {}
    for term in terms:
        by_key.setdefault(term["topologyKey"], []).append(term)
    if len(by_key) > limits.POD_TERMS.most:
        by_key = {WHOLE_CLUSTER: terms}
    return [{"topologyKey": key, **_covering(alike, namespace)} for key, alike in by_key.items()]


def _covering(terms: list[Raw], namespace: str) -> Raw:
    """Selects by the labels that every term asks about, in all of the terms' namespaces."""
    asked = [_values_asked(term["labelSelector"]) for term in terms]
    shared = sorted(set(asked[0]).intersection(*asked))[
        : limits.POD_REQUIREMENTS.most // limits.POD_TERMS.most
    ]
    expressions = [
        {"key": key, "operator": "In", "values": sorted({value for each in asked for value in each[key]})}
        for key in shared
    ]
    covering: Raw = {"labelSelector": {"matchExpressions": expressions}}
    if any(term.get("namespaceSelector") is not None for term in terms):
        return covering | {"namespaceSelector": {}}
    names = {name for term in terms for name in term.get("namespaces") or (namespace,)}
    return covering | {"namespaces": sorted(names)}


def _values_asked(selector: Raw) -> dict[str, list[str]]:
    """For some keys, the values of which a matching pod has one."""
    listed = {
        each["key"]: each["values"]
        for each in selector.get("matchExpressions") or ()
        if each["operator"] == "In"
    }
    return listed | {key: [value] for key, value in (selector.get("matchLabels") or {}).items()}
