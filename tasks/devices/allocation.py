"""Gives a pod's claims their finalizer, their allocation and the pod's reservation, before it is bound."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from berth.kube.api import ApiError, Json
from berth.model.base import timestamp
from berth.model.claims import MOST_USERS, AllocationInFlight, ResourceClaim, Take, device_takes
from berth.model.hold import Hold
from berth.model.kinds import CLAIMS
from berth.model.pod import Pod
from berth.placement.devices.allocation import allocation_for
from berth.placement.devices.extended import EXTENDED
from berth.placement.devices.needs import IN_USE, Unschedulable
from state import allocations
from tasks.devices.conditions import binding_conditions
from tasks.devices.edits import (
    DEALLOCATED,
    FINALIZER,
    Users,
    edit_all,
    finalizers,
    is_bound,
    reservation,
    reservations,
    results_for,
    undo_all,
    without_finalizer,
)
from tasks.devices.extended import Made, claim_key, make_claim, publish_claim, remove_claim, remove_leftovers
from tasks.pre_bind import GiveUp, PreBindPlugin, Results, Wait
from tasks.runtime import Runtime


class AllocateDevices(PreBindPlugin):
    def pre_bind_all(self, runtime: Runtime, holds: Sequence[Hold], now: float) -> Results:
        results: Results = {}
        ready: list[tuple[Hold, list[Take]]] = []
        made: dict[str, Made] = {}
        for hold in holds:
            takes = device_takes(hold.takes)
            with _noting_failure(results, hold):
                remove_leftovers(runtime, hold)
                if takes and takes[-1].name == EXTENDED:
                    if isinstance(claim := make_claim(runtime, hold, takes[-1]), Wait):
                        results[hold.id] = claim
                        continue
                    made[hold.id], takes[-1] = claim, claim.take
                ready.append((hold, takes))
        results |= _allocate_all(runtime, ready, now)
        for hold in holds:
            if hold.id in made and hold.id not in results:
                with _noting_failure(results, hold):
                    publish_claim(runtime, made[hold.id])
        return results

    def unreserve(self, runtime: Runtime, hold: Hold) -> None:
        takes = device_takes(hold.takes)
        edits = {take.claim: partial(_withdraw, runtime, take, hold.pod) for take in takes if take.claim}
        undo_all(runtime, CLAIMS.resource, edits)
        if any(take.name == EXTENDED for take in takes):
            remove_claim(runtime, hold.pod, claim_key(hold))


@contextmanager
def _noting_failure(results: Results, hold: Hold) -> Iterator[None]:
    try:
        yield
    except Unschedulable as reason:
        results[hold.id] = GiveUp(str(reason))
    except ApiError as error:
        results[hold.id] = error


def _allocate_all(runtime: Runtime, ready: list[tuple[Hold, list[Take]]], now: float) -> Results:
    """Pods that share a claim are written into it together."""
    users: Users = {}
    takes: dict[str, Take] = {}
    later: Results = {}
    for hold, own in ready:
        if all(takes.get(take.claim, take)[2:] == take[2:] for take in own):
            for take in own:
                takes[take.claim] = take
                users.setdefault(take.claim, []).append(hold)
        else:  # chosen before and after the claim was allocated anew
            later |= _allocate_all(runtime, [(hold, own)], now)
    written: dict[str, ResourceClaim] = {}
    edits = {key: partial(_allocate, runtime, takes[key], each, now, written) for key, each in users.items()}
    failures = results_for(users, edit_all(runtime, CLAIMS.resource, edits))
    return later | binding_conditions(runtime, users, written, now) | failures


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
    if FINALIZER not in finalizers(raw):
        return {"metadata": {"finalizers": [*finalizers(raw), FINALIZER]}}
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
        is_ours_to_clear = not others and FINALIZER in finalizers(raw)
        return DEALLOCATED if is_ours_to_clear else {"status": {"reservedFor": others}}
    return None if claim.allocated else without_finalizer(raw)
