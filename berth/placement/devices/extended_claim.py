"""Writes out the claim for a pod's extended resources, and tells the kubelet which container gets what.

Each container that keeps running has a request of its own. An init container reuses those of the containers
that start after it, so the pod has no more devices than its effective request.
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from berth.model.base import Raw
from berth.model.claims import EXTENDED_CLAIM, Grant
from berth.model.effective import is_sidecar
from berth.model.hold import Hold
from berth.model.kinds import CLAIMS
from berth.model.quantity import amount
from berth.model.shape import digest
from berth.placement.devices.extended import request_name
from berth.placement.devices.needs import Unschedulable

_LONGEST_PREFIX = 40


class ExtendedClaim(NamedTuple):
    manifest: Raw
    grants: tuple[Grant, ...]
    """Under the names of the manifest's requests."""
    status: Raw
    """The pod's `extendedResourceClaimStatus`."""


def claim_name(hold: Hold) -> str:
    """Each hold has its own, so a worker that is behind cannot touch a later attempt's claim."""
    prefix = hold.pod.name[:_LONGEST_PREFIX].rstrip(".-")
    return f"{prefix}-extended-resources-{digest(hold.id, hold.since).hex()[:16]}"


def extended_claim(
    hold: Hold, pod: Raw, grants: tuple[Grant, ...], classes: Mapping[str, str]
) -> ExtendedClaim:
    """`pod` is the whole pod, and `classes` gives the class of each resource."""
    resources = {request_name(each): each for each in hold.pod.shape.requests}
    requests, named, mappings = [], list[Grant](), list[Raw]()
    for placeholder in dict.fromkeys(grant.request for grant in grants):
        resource = resources[placeholder]
        if resource not in classes:
            raise Unschedulable("NotServed", "no device class serves {resource} any more", resource=resource)
        counts, used = _split(pod["spec"], resource)
        own = (grant for grant in grants if grant.request == placeholder)
        for name, count in counts.items():
            requests.append({"name": name, "exactly": {"deviceClassName": classes[resource], "count": count}})
            named += (grant._replace(request=name) for grant in islice(own, count))
        mappings += (
            {"containerName": container, "resourceName": resource, "requestName": name}
            for container, name in used
        )
    owner = {"apiVersion": "v1", "kind": "Pod", "name": hold.pod.name, "uid": hold.id, "controller": True}
    metadata = {"name": claim_name(hold), "annotations": {EXTENDED_CLAIM: "true"}, "ownerReferences": [owner]}
    manifest = {
        "apiVersion": CLAIMS.resource.api_version,
        "kind": CLAIMS.resource.kind,
        "metadata": metadata,
        "spec": {"devices": {"requests": requests}},
    }
    status = {"resourceClaimName": metadata["name"], "requestMappings": mappings}
    return ExtendedClaim(manifest, tuple(named), status)


class _Asker(NamedTuple):
    container: str
    request: str
    wanted: int
    is_lasting: bool


def _askers(spec: Raw, resource: str) -> Iterator[_Asker]:
    """In the order in which they start. Requests have the names that kube-scheduler would give them."""
    inits = spec.get("initContainers") or []
    for index, container in enumerate([*inits, *spec["containers"]]):
        requests = (container.get("resources") or {}).get("requests") or {}
        if wanted := amount(resource, requests.get(resource, 0)):
            name = f"container-{index}-request-{sorted(requests).index(resource)}"
            yield _Asker(container["name"], name, wanted, index >= len(inits) or is_sidecar(container))


def _split(spec: Raw, resource: str) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """The size of each request, and which containers use it."""
    askers = list(_askers(spec, resource))
    counts = {each.request: each.wanted for each in askers if each.is_lasting}
    used = [(each.container, each.request) for each in askers if each.is_lasting]
    extra = ""  # one more request, for all the init containers that need more than they can reuse
    for at, asker in enumerate(askers):
        lacking = 0 if asker.is_lasting else asker.wanted
        for later in askers[at + 1 :]:
            if later.is_lasting and lacking > 0:
                used.append((asker.container, later.request))
                lacking -= later.wanted
        if lacking > 0:
            extra = extra or asker.request
            counts[extra] = max(counts.get(extra, 0), lacking)
            used.append((asker.container, extra))
    return counts, used
