"""A pod's ResourceClaims must be usable on the node, or get devices that the node reaches."""

from collections.abc import Iterable, Mapping
from typing import Any

from berth.model.claim_takes import Take, as_takes, device_takes
from berth.model.cures import RELEASED
from berth.model.kinds import ALLOCATIONS_IN_FLIGHT, CLAIM_TEMPLATES, CLAIMS, DEVICE_CLASSES, NODES, SLICES
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.devices.fit import Fits
from berth.placement.devices.needs import ELSEWHERE, Unmet, demand_of, needs_of
from berth.placement.matching import matching_selector
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot


class Devices(Rule):
    plugin = "DynamicResources"
    cures = frozenset(
        {
            RELEASED,
            *(
                kind.name
                for kind in (NODES, CLAIMS, ALLOCATIONS_IN_FLIGHT, CLAIM_TEMPLATES, DEVICE_CLASSES, SLICES)
            ),
        }
    )

    def objection(self, snapshot: Snapshot, pod: Pod) -> str:
        if not self.couples(snapshot, pod):
            return ""
        try:
            demand = demand_of(snapshot, needs_of(snapshot, pod))
        except Unmet as reason:
            return str(reason)
        return snapshot.view(Fits).of(demand).offers.problem() if demand.requests else ""

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not self.couples(snapshot, pod):
            return []
        needs = needs_of(snapshot, pod)
        demand = demand_of(snapshot, needs)
        outcomes = list(snapshot.view(Fits).of(demand).outcomes(candidates)) if demand.requests else []
        if causes := [outcome.reason for outcome, _ in outcomes if outcome.fatal]:
            return [Rejection(min(causes), candidates)]
        found = [Rejection(outcome.reason, nodes) for outcome, nodes in outcomes]
        # Last, so that a claim is blamed, and deallocated, only for nodes where the others could be met.
        for _, nodes in outcomes:
            candidates = candidates & ~nodes
        usable = candidates
        for need in needs:
            if need.node_selector:
                usable = usable & matching_selector(snapshot.nodes, need.node_selector)
        return [*found, Rejection(ELSEWHERE, candidates & ~usable)]

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        claims = pod.shape.claims
        return bool(claims) and not claims[0].negotiated

    def take(self, snapshot: Snapshot, pod: Pod, row: int) -> dict[str, Any]:
        return self.inherit(snapshot, pod, row, {})

    def inherit(self, snapshot: Snapshot, pod: Pod, row: int, booked: Mapping[str, Any]) -> dict[str, Any]:
        if not self.couples(snapshot, pod):
            return {}
        needs = needs_of(snapshot, pod)
        demand = demand_of(snapshot, needs)
        preferred = {grant.id for take in device_takes(booked) for grant in take.grants}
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
