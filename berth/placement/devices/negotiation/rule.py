"""Where the drivers of a pod's claims allow it to go."""

from collections.abc import Iterable
from typing import NamedTuple

from berth.model.claims import MOST_USERS
from berth.model.cures import RELEASED
from berth.model.kinds import CONTEXTS, DRIVER_CLAIMS, NODES, RESOURCE_CLASSES
from berth.model.negotiation import DriverClaim, SchedulingContext
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.devices.needs import ELSEWHERE, IN_USE, Unmet, find_claim
from berth.placement.matching import matching_selector
from berth.placement.rule import Rejection, Rule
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
        if ref.imagined:
            raise Unmet(f"claim {ref.name}: only its driver can tell where it fits, once the pod exists")
        claim = claims[ref.key(pod.namespace)] = find_claim(snapshot, DRIVER_CLAIMS, pod, ref)
        if claim.deallocating:
            raise Unmet("resourceclaim must be reallocated")
        if len({*claim.users, pod.uid}) > (MOST_USERS if claim.shareable else 1):
            raise Unmet(IN_USE)
        if not claim.allocated:
            _check_pending(snapshot, claim)
            pending[ref.name] = claim
    context = snapshot.objects(CONTEXTS).get(pod.title)
    if pending and context and context.owner != pod.uid:
        raise Unmet(f"PodSchedulingContext {pod.title} belongs to an earlier pod and is yet to be deleted")
    return Negotiation(claims, pending, context)


def _check_pending(snapshot: Snapshot, claim: DriverClaim) -> None:
    resource_class = snapshot.objects(RESOURCE_CLASSES).get(claim.resource_class)
    if claim.immediate:
        raise Unmet("unallocated immediate resourceclaim")
    if resource_class is None:
        raise Unmet(f"resource class {claim.resource_class} does not exist")
    if resource_class.structured:
        raise Unmet(f"Berth does not support structuredParameters in resource class {claim.resource_class}")


class NegotiatedDevices(Rule):
    """It does not couple: the driver, and a claim's resourceVersion, settle every race."""

    plugin = "DynamicResources"
    cures = frozenset({RELEASED, *(kind.name for kind in (NODES, DRIVER_CLAIMS, RESOURCE_CLASSES, CONTEXTS))})

    def objection(self, snapshot: Snapshot, pod: Pod) -> str:
        try:
            if is_negotiated(pod):
                negotiation_of(snapshot, pod)
        except Unmet as reason:
            return str(reason)
        return ""

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not is_negotiated(pod):
            return
        nodes = snapshot.nodes
        claims, pending, context = negotiation_of(snapshot, pod)
        for name, claim in pending.items():
            if suitable := snapshot.objects(RESOURCE_CLASSES)[claim.resource_class].suitable_nodes:
                candidates = candidates & matching_selector(nodes, suitable)
                yield Rejection("excluded by resource class", ~matching_selector(nodes, suitable))
            if context:
                named = nodes.column("name", lambda node: node.name).among(context.unsuitable.get(name, ()))
                yield Rejection(
                    "resourceclaim cannot be allocated for the node (unsuitable)", named & candidates
                )
        for claim in claims.values():
            if claim.node_selector:
                yield Rejection(ELSEWHERE, ~matching_selector(nodes, claim.node_selector))
