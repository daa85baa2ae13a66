"""Looks up a pod's claims: those that have their devices, and the demand of those that do not."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from berth.model.base import qualified
from berth.model.claim_refs import ClaimRef
from berth.model.claims import (
    MOST_ALTERNATIVES,
    MOST_DEVICES,
    MOST_USERS,
    Alternative,
    Claim,
    ClaimSpec,
    Grant,
    ResourceClaim,
)
from berth.model.kinds import (
    CLAIM_TEMPLATES,
    CLAIMS,
    DEVICE_CLASSES,
    UNSERVED,
    Kind,
)
from berth.model.limits import DEVICE_REQUESTS, SELECTOR_TEXT
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, SPENT
from berth.model.selectors import NodeSelector, NodeTerm, Requirement
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.pools import Published
from berth.placement.devices.search import Demand, Option
from berth.placement.rule import Reason
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

AnyClaim = TypeVar("AnyClaim", bound=Claim)

IN_USE = "resourceclaim in use"
ALLOCATION = "allocation"
"""Among a reason's objects: the key of a claim whose allocation keeps the pod off some nodes."""
_NOWHERE = NodeSelector()


class Unschedulable(Exception):
    """Why the pod can go nowhere for now."""

    def __init__(self, code: str, template: str = "", **objects: str) -> None:
        """As for a `Reason`. Given alone, the code is also the text."""
        self.reason = Reason(code, template or code).about(**objects)
        super().__init__(str(self.reason))


class Need(NamedTuple):
    name: str
    spec: ClaimSpec
    key: str = ""
    claim: ResourceClaim | None = None
    """None for a pod that only stands for a template."""
    grants: tuple[Grant, ...] | None = None
    """The devices that the claim has, or that a hold has chosen for it."""
    node_selector: NodeSelector | None = None


def needs_of(snapshot: Snapshot, pod: Pod) -> list[Need]:
    needs: dict[str, Need] = {}
    for ref in paced(pod.shape.claims):
        need = _from_template(snapshot, pod, ref) if ref.is_simulated else _real(snapshot, pod, ref)
        if need.spec.unsupported:
            raise Unschedulable(
                "Unsupported",
                "claim {claim}: Berth does not support {field}",
                claim=ref.name,
                field=need.spec.unsupported,
            )
        needs.setdefault(need.key or ref.name, need)  # a pod may name one claim twice
    return list(needs.values())


def find_claim(snapshot: Snapshot, kind: Kind[AnyClaim], pod: Pod, ref: ClaimRef) -> AnyClaim:
    _require_served(snapshot, kind)
    if not ref.claim:
        raise Unschedulable("ClaimNotCreated", "claim {claim}: ResourceClaim not created yet", claim=ref.name)
    key = ref.key(pod.namespace)
    claim = snapshot.objects(kind).get(key)
    if claim is None:
        raise Unschedulable("ClaimNotFound", 'could not find ResourceClaim "{claim}"', claim=key)
    if claim.terminating:
        raise Unschedulable("ClaimTerminating", 'resourceclaim "{claim}" is being deleted', claim=ref.claim)
    if ref.owner and claim.owner != ref.owner:
        raise Unschedulable(
            "ClaimNotOwned",
            "ResourceClaim {claim} was not created for this pod (pod is not owner)",
            claim=key,
        )
    return claim


def demand_of(snapshot: Snapshot, needs: Iterable[Need]) -> Demand:
    unallocated = [need for need in needs if need.grants is None]
    asked = [each for need in unallocated for request in need.spec.requests for each in request]
    if problem := DEVICE_REQUESTS.excess(len(asked)) or SELECTOR_TEXT.excess(
        sum(len(selector) for each in asked for selector in each.selectors)
    ):
        raise Unschedulable("Unsupported", "{problem}", problem=problem)
    requests: list[tuple[Option, ...]] = []
    attributes: list[str] = []
    number = 0
    for index, need in enumerate(unallocated):
        fewest = sum(min(each.count or 1 for each in request) for request in need.spec.requests)
        if fewest > MOST_DEVICES:
            excess = f"{fewest} devices exceed the claim limit of {MOST_DEVICES}"
            raise Unschedulable("TooManyDevices", "claim {claim}: " + excess, claim=need.name)
        for request in paced(need.spec.requests):
            options: list[Option] = []
            for each in request:
                device_class = snapshot.objects(DEVICE_CLASSES).get(each.device_class)
                if device_class is None:
                    template = "request {request}: device class {device_class} does not exist"
                    raise Unschedulable(
                        "ClassNotFound", template, request=each.name, device_class=each.device_class
                    )
                option = Option(
                    number,
                    index,
                    each.name,
                    device_class.selectors + each.selectors,
                    each.count,
                    each.admin,
                    _constraints(need.spec, each, len(attributes), distinct=False),
                    _constraints(need.spec, each, len(attributes), distinct=True),
                    each.capacity,
                    each.tolerations,
                    MOST_ALTERNATIVES - len(options) if "/" in each.name else 0,
                )
                options.append(option)
                number += 1
            requests.append(tuple(options))
        attributes += [match.attribute for match in need.spec.matches]
    return Demand(tuple(need.name for need in unallocated), tuple(requests), tuple(attributes))


def _constraints(spec: ClaimSpec, asked: Alternative, first: int, *, distinct: bool) -> tuple[int, ...]:
    """The claim's constraints of one sort that bind a request, numbered from `first`."""
    names = {asked.name, asked.name.partition("/")[0]}
    return tuple(
        at
        for at, match in enumerate(spec.matches, first)
        if match.distinct == distinct and (not match.requests or not names.isdisjoint(match.requests))
    )


def published(inventory: Inventory, grant: Grant) -> Published:
    if (found := inventory.find(grant.id)) is None:
        raise Unschedulable("DeviceGone", "device {device} is no longer published", device="/".join(grant.id))
    return found


def usable_from(inventory: Inventory, grants: Iterable[Grant], node: str) -> NodeSelector | None:
    """The nodes that can use all of these devices, which were chosen for `node`. None is every node."""
    labels: dict[Requirement, None] = {}
    fields: dict[Requirement, None] = {}
    for grant in grants:
        found = published(inventory, grant)
        place = found.place
        if isinstance(place, str) or found.device.binds_to_node:
            only = place if isinstance(place, str) else node
            name = Requirement(key="metadata.name", operator="In", values=(only,))
            return NodeSelector(node_selector_terms=(NodeTerm(match_fields=(name,)),))
        # The API server admits one term at most.
        for term in place.node_selector_terms if place else ():
            labels |= dict.fromkeys(term.match_expressions)
            fields |= dict.fromkeys(term.match_fields)
    if not labels and not fields:
        return None
    term = NodeTerm(match_expressions=tuple(labels), match_fields=tuple(fields))
    return NodeSelector(node_selector_terms=(term,))


def _require_served(snapshot: Snapshot, kind: Kind[Claim]) -> None:
    if kind.name in snapshot.objects(UNSERVED):
        raise Unschedulable(
            "ClaimsNotServed",
            "this cluster serves ResourceClaims in no version that Berth supports "
            "(resource.k8s.io/v1 from Kubernetes 1.34, or v1alpha2 in 1.29 and 1.30)",
        )


def _from_template(snapshot: Snapshot, pod: Pod, ref: ClaimRef) -> Need:
    _require_served(snapshot, CLAIMS)
    key = qualified(pod.namespace, ref.template)
    template = snapshot.objects(CLAIM_TEMPLATES).get(key)
    if template is None:
        raise Unschedulable("TemplateNotFound", 'could not find ResourceClaimTemplate "{name}"', name=key)
    return Need(ref.name, template.spec)


def _real(snapshot: Snapshot, pod: Pod, ref: ClaimRef) -> Need:
    inventory = snapshot.view(Inventory)
    claim = find_claim(snapshot, CLAIMS, pod, ref)
    holders = inventory.holders.get(claim.uid, {})
    # A real pod may be about to take a slot's place, so slots count only against other stand-ins.
    uncounted = (SPENT, OPEN) if pod.version else (SPENT,)
    if (
        len({*claim.users, *(each for each in holders if not each.startswith(uncounted)), pod.uid})
        > MOST_USERS
    ):
        raise Unschedulable("ClaimInUse", IN_USE)
    need = Need(ref.name, claim.spec, ref.key(pod.namespace), claim)
    if claim.allocated:
        usable = _NOWHERE if claim.failure else claim.node_selector
        return need._replace(grants=claim.grants, node_selector=usable)
    if chosen := [*holders.values(), *inventory.in_flight.get(claim.uid, {}).values()]:
        grants, node = chosen[0]
        return need._replace(grants=grants, node_selector=usable_from(inventory, grants, node))
    return need
