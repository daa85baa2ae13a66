"""Binding conditions: a pod keeps its room and its devices, unbound, until their driver has prepared them."""

from collections.abc import Mapping

from berth.model.claims import ResourceClaim
from berth.model.cures import cure_of
from berth.model.hold import Hold
from berth.model.kinds import CLAIMS
from berth.placement.arguments import DevicesArgs
from berth.placement.profile import profile_of
from tasks.devices.edits import Users
from tasks.events import about_pod, announce
from tasks.pre_bind import GiveUp, Results, Wait
from tasks.runtime import Runtime


def binding_conditions(
    runtime: Runtime, users: Users, claims: Mapping[str, ResourceClaim], now: float
) -> Results:
    """For the pods that may not be bound yet, or ever. `claims` are as the API server just gave them."""
    unready: dict[str, tuple[Hold, dict[str, ResourceClaim]]] = {}
    for key, claim in claims.items():
        for hold in users[key] if claim.awaited or claim.failure else ():
            unready.setdefault(hold.id, (hold, {}))[1][key] = claim
    return {hold.id: _result(runtime, hold, own, now) for hold, own in unready.values()}


def _result(runtime: Runtime, hold: Hold, claims: dict[str, ResourceClaim], now: float) -> Wait | GiveUp:
    for key, claim in claims.items():
        if claim.failure:
            return GiveUp(f"device binding failed: ResourceClaim {key}: {claim.failure}")
    timeout = profile_of(runtime.snapshot, hold.pod.shape).arguments(DevicesArgs).binding_seconds
    since, key = min((claim.awaited_since or hold.since, key) for key, claim in claims.items())
    if (left := since + timeout - now) <= 0:
        awaited = f"{claims[key].awaited} is still not true after {timeout:g} s"
        return GiveUp(f"device binding timeout: ResourceClaim {key}: {awaited}")
    note = f"waiting on node {hold.node} for the binding condition {claims[key].awaited}"
    announce(
        runtime, [about_pod(hold.pod, "Normal", "BindingConditionsPending", "Scheduling", note, hold.since)]
    )
    return Wait(frozenset(cure_of(CLAIMS.name, each) for each in claims), left)
