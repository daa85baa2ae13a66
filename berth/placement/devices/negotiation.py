"""Looks up the claims that their drivers allocate, as in Kubernetes 1.29 and 1.30."""

from typing import NamedTuple

from berth.model.claims import (
    MOST_USERS,
)
from berth.model.kinds import (
    CONTEXTS,
    DRIVER_CLAIMS,
    RESOURCE_CLASSES,
)
from berth.model.negotiation import DriverClaim, SchedulingContext
from berth.model.pod import Pod
from berth.placement.devices.needs import IN_USE, Unschedulable, find_claim
from berth.placement.snapshot import Snapshot


class Negotiation(NamedTuple):
    claims: dict[str, DriverClaim]
    """By key."""
    pending: dict[str, DriverClaim]
    """Those not yet allocated, by the pod's name for them."""
    context: SchedulingContext | None


def is_negotiated(pod: Pod) -> bool:
    return bool(pod.shape.claims) and pod.shape.claims[0].negotiated


def negotiation_of(snapshot: Snapshot, pod: Pod) -> Negotiation:
    claims, pending = {}, {}
    for ref in pod.shape.claims:
        if ref.is_simulated:
            template = "claim {claim}: only its driver can tell where it fits, once the pod exists"
            raise Unschedulable("NeedsPod", template, claim=ref.name)
        claim = claims[ref.key(pod.namespace)] = find_claim(snapshot, DRIVER_CLAIMS, pod, ref)
        if claim.deallocating:
            raise Unschedulable("Deallocating", "resourceclaim must be reallocated")
        if len({*claim.users, pod.uid}) > (MOST_USERS if claim.shareable else 1):
            raise Unschedulable("ClaimInUse", IN_USE)
        if not claim.allocated:
            _check_pending(snapshot, claim)
            pending[ref.name] = claim
    context = snapshot.objects(CONTEXTS).get(pod.title)
    if pending and context and context.owner != pod.uid:
        template = "PodSchedulingContext {context} belongs to an earlier pod and is yet to be deleted"
        raise Unschedulable("StaleContext", template, context=pod.title)
    return Negotiation(claims, pending, context)


def _check_pending(snapshot: Snapshot, claim: DriverClaim) -> None:
    resource_class = snapshot.objects(RESOURCE_CLASSES).get(claim.resource_class)
    if claim.immediate:
        raise Unschedulable("ClaimUnallocated", "unallocated immediate resourceclaim")
    if resource_class is None:
        raise Unschedulable(
            "ClassNotFound", "resource class {name} does not exist", name=claim.resource_class
        )
    if resource_class.structured:
        template = "Berth does not support structuredParameters in resource class {name}"
        raise Unschedulable("Unsupported", template, name=claim.resource_class)
