"""Gives a pod's claims their finalizer, their allocation and the pod's reservation, before it is bound."""

from collections.abc import Sequence
from functools import partial

from berth.kube.api import Json
from berth.kube.writes import timestamp
from berth.model.claims import MOST_USERS, AllocationInFlight, ResourceClaim, Take, device_takes
from berth.model.hold import Hold
from berth.model.kinds import CLAIMS
from berth.model.pod import Pod
from berth.placement.devices.allocation import allocation_for
from berth.placement.devices.needs import IN_USE, Unschedulable
from state import allocations
from tasks.devices.conditions import binding_conditions
from tasks.devices.edits import Users, edit_all, is_bound, reservation, reservations, results_for, undo_all
from tasks.pre_bind import PreBindPlugin, Results
from tasks.runtime import Runtime

FINALIZER = "resource.kubernetes.io/delete-protection"
DEALLOCATED = {"status": {"allocation": None, "reservedFor": None, "devices": None}}


class AllocateDevices(PreBindPlugin):
    def pre_bind_all(self, runtime: Runtime, holds: Sequence[Hold], now: float) -> Results:
        """Pods that share a claim are written into it together."""
        users: Users = {}
        takes: dict[str, Take] = {}
        later: Results = {}
        for hold in holds:
            own = device_takes(hold.takes)
            if all(takes.get(take.claim, take)[2:] == take[2:] for take in own):
                for take in own:
                    takes[take.claim] = take
                    users.setdefault(take.claim, []).append(hold)
            else:  # chosen before and after the claim was allocated anew
                later |= self.pre_bind_all(runtime, [hold], now)
        written: dict[str, ResourceClaim] = {}
        edits = {
            key: partial(_allocate, runtime, takes[key], each, now, written) for key, each in users.items()
        }
        failures = results_for(users, edit_all(runtime, CLAIMS.resource, edits))
        return later | binding_conditions(runtime, users, written, now) | failures

    def unreserve(self, runtime: Runtime, hold: Hold) -> None:
        edits = {take.claim: partial(_withdraw, runtime, take, hold.pod) for take in device_takes(hold.takes)}
        undo_all(runtime, CLAIMS.resource, edits)


def _allocate(
    runtime: Runtime,
    take: Take,
    holds: list[Hold],
    now: float,
    written: dict[str, ResourceClaim],
    raw: Json | None,
) -> Json | None:
    """Once nothing is left to write, it puts the claim in `written`."""
    if raw is None or raw["metadata"]["uid"] != take.uid:
        raise Unschedulable(f"ResourceClaim {take.claim} was deleted")
    claim = ResourceClaim.cut(raw)
    if claim.allocated and set(claim.grants) != set(take.grants):
        raise Unschedulable(f"ResourceClaim {take.claim} was allocated elsewhere meanwhile")
    newcomers = [reservation(hold.pod) for hold in holds if hold.id not in claim.users]
    if not newcomers:
        written[take.claim] = claim
        return None
    if claim.terminating:
        raise Unschedulable(f"ResourceClaim {take.claim} is being deleted")
    if len(claim.users) + len(newcomers) > MOST_USERS:
        raise Unschedulable(IN_USE)
    status: Json = {"reservedFor": reservations(raw) + newcomers}
    if claim.allocated:
        return {"status": status}

    status["allocation"] = allocation_for(runtime.snapshot, raw, take.grants, holds[0].node, timestamp(now))
    if FINALIZER not in _finalizers(raw):
        return {"metadata": {"finalizers": [*_finalizers(raw), FINALIZER]}}
    for hold in holds:
        note = AllocationInFlight(
            hold=hold.id,
            claim=take.claim,
            uid=take.uid,
            version=claim.version,
            node=hold.node,
            grants=take.grants,
        )
        if allocations.begin(runtime.store, hold, note):
            return {"status": status}
    raise Unschedulable("the pod no longer holds its devices")


def _withdraw(runtime: Runtime, take: Take, pod: Pod, raw: Json | None) -> Json | None:
    """Removes the pod's reservation, and with the last reservation the allocation and then the finalizer."""
    if raw is None or raw["metadata"]["uid"] != take.uid:
        return None
    claim = ResourceClaim.cut(raw)
    if pod.uid in claim.users:
        if is_bound(runtime, pod):  # by a worker that took the pod over from this one
            return None
        others = [each for each in reservations(raw) if each["uid"] != pod.uid]
        is_ours_to_clear = not others and FINALIZER in _finalizers(raw)
        return DEALLOCATED if is_ours_to_clear else {"status": {"reservedFor": others}}
    if not claim.allocated and FINALIZER in _finalizers(raw):
        return {"metadata": {"finalizers": [each for each in _finalizers(raw) if each != FINALIZER]}}
    return None


def _finalizers(raw: Json) -> list[str]:
    return list(raw["metadata"].get("finalizers") or ())
