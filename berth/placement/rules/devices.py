"""A pod's claims must be usable on the node, or get devices that the node reaches, as may its resources."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from berth.model import kinds
from berth.model.claims import DEVICES, ClaimSpec, Take, as_takes, device_takes
from berth.model.cures import RELEASED
from berth.model.hold import Hold
from berth.model.pod import Pod
from berth.model.selectors import NodeSelector
from berth.model.shape import Shape
from berth.model.successor import of_a_successor
from berth.placement.arguments import DevicesArgs
from berth.placement.arrays import Mask
from berth.placement.devices.extended import (
    EXTENDED,
    extended_needs,
    extended_spec,
    request_name,
    served_resources,
)
from berth.placement.devices.fit import Fits
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.needs import ALLOCATION, Need, Unschedulable, demand_of, needs_of, usable_from
from berth.placement.devices.negotiation import is_negotiated, negotiation_of
from berth.placement.devices.rechecks import require_unallocated, still_suits
from berth.placement.devices.stock import DeviceStock, DeviceUsers
from berth.placement.matching import matching_selector
from berth.placement.rule import PostFilter, PreBind, Reason, Rejection, Rule
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_ELSEWHERE = Reason("ClaimAllocatedElsewhere", "resourceclaim not available on the node")
_EXCLUDED = Reason("ExcludedByClass", "excluded by resource class")
_UNSUITABLE = Reason("UnsuitableNode", "resourceclaim cannot be allocated for the node (unsuitable)")
_NOT_REACHED = Reason("PreFilterNotRun", "not found")  # upstream's PostFilter fails with this error
_NO_CLAIMS = Reason("NothingToDeallocate", "no new claims to deallocate")
_STILL = Reason("StillUnschedulable", "still not schedulable")
_STOCK = DeviceStock()


class Devices(Rule):
    plugin = "DynamicResources"
    Args = DevicesArgs
    stock = _STOCK
    cures = frozenset(
        {
            RELEASED,
            kinds.NODES.name,
            kinds.CLAIMS.name,
            kinds.ALLOCATIONS_IN_FLIGHT.name,
            kinds.CLAIM_TEMPLATES.name,
            kinds.DEVICE_CLASSES.name,
            kinds.SLICES.name,
            kinds.TAINT_RULES.name,
        }
    )

    def pre_filter(self, snapshot: Snapshot, pod: Pod) -> Reason | None:
        if not pod.shape.claims or is_negotiated(pod):
            return None
        try:
            demand = demand_of(snapshot, needs_of(snapshot, pod))
        except Unschedulable as error:
            return error.reason
        return snapshot.view(Fits).of(demand).problem() if demand.requests else None

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not self.couples(snapshot, pod):
            return []
        needs = needs_of(snapshot, pod)
        with _serving_kept_slots(snapshot):
            found = list(_unmet(snapshot, pod, needs, candidates))
        # Last, so that a claim is blamed, and deallocated, only for nodes where the others could be met.
        for each in found:
            candidates = candidates & ~each.nodes
        return [*found, _elsewhere(snapshot, {need.key: need.node_selector for need in needs}, candidates)]

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return _asks(snapshot, pod.shape) and not is_negotiated(pod)

    def affected_by(self, snapshot: Snapshot, pod: Pod, other: Shape) -> bool:
        return _asks(snapshot, pod.shape) and _asks(snapshot, other)

    def ineligible(self, snapshot: Snapshot, pod: Pod) -> Iterable[Mask]:
        if not self.couples(snapshot, pod):
            return
        needs, present = needs_of(snapshot, pod), snapshot.nodes.present
        allocated = {need.key: need.claim.node_selector for need in needs if need.claim}
        yield _elsewhere(snapshot, allocated, present).nodes
        yield from (each.nodes for each in _unmet(snapshot, pod, needs, present, all_free=True))

    def after_evictions(
        self, snapshot: Snapshot, pod: Pod, evictable: Sequence[Hold]
    ) -> Iterable[Rejection] | None:
        if not self.couples(snapshot, pod):
            return None
        nodes = snapshot.nodes.named(hold.node for hold in evictable)
        return list(_unmet(snapshot, pod, needs_of(snapshot, pod), nodes, all_free=True))

    def lost_slots(self, snapshot: Snapshot, slots: Sequence[Hold]) -> Iterable[Hold]:
        if DEVICES not in slots[0].takes and not served_resources(snapshot, slots[0].pod.shape):
            return ()
        try:
            specs = {need.name: need.spec for need in needs_of(snapshot, slots[0].pod) if not need.claim}
        except Unschedulable:
            specs = {}
        shape = slots[0].pod.shape
        specs[EXTENDED] = extended_spec(snapshot, shape, served_resources(snapshot, shape))
        return [
            slot for slot in paced(slots) if _is_lost(snapshot, slot, specs) or _lacks_devices(snapshot, slot)
        ]

    def reserve(self, snapshot: Snapshot, pod: Pod, row: int, booked: Mapping[str, Any]) -> dict[str, Any]:
        if not self.couples(snapshot, pod):
            return {}
        with _serving_kept_slots(snapshot):
            return _chosen(snapshot, pod, row, booked)

    def pre_bind(self, hold: Hold) -> PreBind | None:
        return PreBind.ALLOCATE_DEVICES if DEVICES in hold.takes else None

    def post_filter(self, pod: Pod, *, filtered: bool, reached: bool) -> PostFilter:
        if not reached:
            return PostFilter(_NOT_REACHED, is_last=True)
        return PostFilter(_STILL if pod.shape.claims and filtered else _NO_CLAIMS)


class NegotiatedDevices(Rule):
    """For claims that drivers allocate. It does not couple: they and resourceVersions settle every race."""

    plugin = "DynamicResources"
    cures = frozenset(
        {
            RELEASED,
            kinds.NODES.name,
            kinds.DRIVER_CLAIMS.name,
            kinds.RESOURCE_CLASSES.name,
            kinds.CONTEXTS.name,
        }
    )

    def pre_filter(self, snapshot: Snapshot, pod: Pod) -> Reason | None:
        try:
            if is_negotiated(pod):
                negotiation_of(snapshot, pod)
        except Unschedulable as error:
            return error.reason
        return None

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not is_negotiated(pod):
            return
        nodes = snapshot.nodes
        claims, pending, context = negotiation_of(snapshot, pod)
        for name, claim in pending.items():
            if suitable := snapshot.objects(kinds.RESOURCE_CLASSES)[claim.resource_class].suitable_nodes:
                candidates = candidates & matching_selector(nodes, suitable)
                yield Rejection(_EXCLUDED, ~matching_selector(nodes, suitable))
            if context:
                yield Rejection(_UNSUITABLE, nodes.named(context.unsuitable.get(name, ())) & candidates)
        yield _elsewhere(snapshot, {key: claim.node_selector for key, claim in claims.items()}, candidates)

    def ineligible(self, snapshot: Snapshot, pod: Pod) -> Iterable[Mask]:
        return (each.nodes for each in self.rejections(snapshot, pod, snapshot.nodes.present))

    def pre_bind(self, hold: Hold) -> PreBind | None:
        return PreBind.NEGOTIATE_DEVICES if is_negotiated(hold.pod) else None


def _asks(snapshot: Snapshot, shape: Shape) -> bool:
    return bool(shape.claims or served_resources(snapshot, shape))


def _chosen(snapshot: Snapshot, pod: Pod, row: int, booked: Mapping[str, Any]) -> dict[str, Any]:
    [(_, more)] = extended_needs(snapshot, pod, snapshot.nodes.only(row))
    needs = needs_of(snapshot, pod) + more
    demand = demand_of(snapshot, needs)
    preferred = [grant for take in device_takes(booked) for grant in take.grants]
    chosen = iter(snapshot.view(Fits).of(demand).grants(row, preferred) if demand.requests else ())
    return as_takes(
        Take(
            need.name,
            need.key,
            need.claim.uid if need.claim else "",
            next(chosen, ()) if need.grants is None else need.grants,
        )
        for need in needs
    )


@contextmanager
def _serving_kept_slots(snapshot: Snapshot) -> Iterator[None]:
    """A rebuilt ledger does not know the devices of a replacement's slot. It has the first that will do."""
    with snapshot.what_if():
        for _, slot in paced(sorted(snapshot.view(DeviceUsers).slots_without_devices.items())):
            if _asks(snapshot, slot.pod.shape) and not is_negotiated(slot.pod):
                pod = slot.pod._replace(shape=of_a_successor(slot.pod.shape, same_volumes=True))
                with suppress(Unschedulable):
                    takes = _chosen(snapshot, pod, snapshot.nodes.row_of[slot.node], {})
                    kept = _STOCK.kept(snapshot, slot._replace(takes=takes))
                    snapshot.put_hold(slot._replace(takes={**slot.takes, DEVICES: kept}))
        yield


def _unmet(
    snapshot: Snapshot, pod: Pod, needs: list[Need], candidates: Mask, *, all_free: bool = False
) -> Iterator[Rejection]:
    """The candidates that reach too few devices for what the pod has yet to get."""
    for nodes, more in extended_needs(snapshot, pod, candidates):
        try:
            demand = demand_of(snapshot, needs + more)
        except Unschedulable as error:
            yield Rejection(error.reason, nodes)
            continue
        fit = snapshot.view(Fits).of(demand, all_free=all_free) if demand.requests else None
        failures = list(fit.failures(nodes)) if fit else []
        if not all_free and (fatal := [reason for reason, is_fatal, _ in failures if is_fatal]):
            yield Rejection(min(fatal), nodes)
        elif failures:
            unresolvable = all_free or ~_may_be_freed(snapshot, pod)
            yield from (Rejection(reason, failing, unresolvable) for reason, _, failing in failures)


def _may_be_freed(snapshot: Snapshot, pod: Pod) -> Mask:
    """On a nominated node, the victims may be gone and their claims not yet cleared."""
    nodes = snapshot.view(DeviceUsers).nodes_below(pod.shape.priority)
    nodes[list(snapshot.nominations_at)] = True
    return nodes


def _elsewhere(snapshot: Snapshot, usable: Mapping[str, NodeSelector | None], candidates: Mask) -> Rejection:
    """Rejects the candidates that some claim's allocation excludes, and names those claims."""
    reason, passing = _ELSEWHERE, candidates
    for key, selector in usable.items():
        if selector and (excluded := candidates & ~matching_selector(snapshot.nodes, selector)).any():
            reason, passing = reason.about(**{ALLOCATION: key}), passing & ~excluded
    return Rejection(reason, candidates & ~passing)


def _is_lost(snapshot: Snapshot, slot: Hold, specs: Mapping[str, ClaimSpec]) -> bool:
    """A device was withdrawn, no longer suits, left the node's reach, or went to a claim from outside."""
    inventory, row = snapshot.view(Inventory), snapshot.nodes.row_of[slot.node]
    for take in device_takes(slot.takes):
        staying = [each for each in take.grants if not inventory.may_return(each.id)]
        try:
            if not (slot.kept and take.name == EXTENDED):  # there the claim of the pod that left may linger
                require_unallocated(inventory, take.uid, take.grants)
            nodes = usable_from(inventory, staying, slot.node)
        except Unschedulable:
            return True
        if take.name in specs and not all(still_suits(inventory, specs[take.name], each) for each in staying):
            return True
        if nodes and not matching_selector(snapshot.nodes, nodes)[row]:
            return True
        if any(inventory.is_overdrawn(inventory.taken, each.id) for each in staying if not each.admin):
            return True
    return False


def _lacks_devices(snapshot: Snapshot, slot: Hold) -> bool:
    """It was booked on a device plugin's resource, which the node now has only as devices."""
    if slot.kept and DEVICES not in slot.takes:
        return False  # see `_serving_kept_slots`
    node = snapshot.objects(kinds.NODES).get(slot.node)
    booked = {grant.request for take in device_takes(slot.takes) for grant in take.grants}
    return node is not None and any(
        not node.allocatable.get(each) and request_name(each) not in booked
        for each in served_resources(snapshot, slot.pod.shape)
    )
