"""A pod keeps its hold and waits, parked, until drivers have allocated its claims. Then it reserves them."""

from collections.abc import Sequence
from functools import partial

from berth.kube.api import Json
from berth.model.claims import MOST_USERS
from berth.model.hold import Hold
from berth.model.kinds import CONTEXTS, DRIVER_CLAIMS, RESOURCE_CLASSES
from berth.model.negotiation import DriverClaim
from berth.model.pod import Pod
from berth.placement.devices.needs import IN_USE, Unschedulable
from berth.placement.devices.negotiation import negotiation_of
from berth.placement.devices.proposal import require_suitable
from state import queue
from state.queue import CONTEXT_QUEUE, Offer
from tasks.devices.edits import Users, edit_all, is_bound, reservation, reservations, results_for, undo_all
from tasks.pre_bind import GiveUp, PreBindPlugin, Results, Wait
from tasks.runtime import Runtime

TIMEOUT_SECONDS = 600
"""How long a pod keeps its room while no driver allocates."""
_CURES = frozenset({CONTEXTS.name, DRIVER_CLAIMS.name, RESOURCE_CLASSES.name})


class NegotiateDevices(PreBindPlugin):
    def pre_bind_all(self, runtime: Runtime, holds: Sequence[Hold], now: float) -> Results:
        results: Results = {}
        users: Users = {}
        uids, offers = {}, []
        for hold in holds:
            try:
                require_suitable(runtime.snapshot, hold)
            except Unschedulable as reason:
                results[hold.id] = GiveUp(str(reason))
                continue
            claims, pending, context = negotiation_of(runtime.snapshot, hold.pod)
            if not pending:
                for key, claim in claims.items():
                    uids[key] = claim.uid
                    users.setdefault(key, []).append(hold)
            elif (left := hold.since + TIMEOUT_SECONDS - now) > 0:
                offers.append(
                    Offer(
                        hold.id,
                        "",
                        digest=f"{hold.version} {context.version if context else ''}",
                        tenant=hold.pod.namespace,
                    )
                )
                results[hold.id] = Wait(_CURES, left)
            else:
                results[hold.id] = GiveUp(f"no driver allocated claim {min(pending)} in {TIMEOUT_SECONDS} s")
        queue.offer(runtime.store, CONTEXT_QUEUE, offers)
        left_out: set[str] = set()
        edits = {key: partial(_reserve, uids[key], each, left_out) for key, each in users.items()}
        results |= results_for(users, edit_all(runtime, DRIVER_CLAIMS.resource, edits))
        return {hold_id: GiveUp(IN_USE) for hold_id in left_out} | results

    def unreserve(self, runtime: Runtime, hold: Hold) -> None:
        pod = hold.pod
        edits = {
            ref.key(pod.namespace): partial(_withdraw, runtime, pod) for ref in pod.shape.claims if ref.claim
        }
        undo_all(runtime, DRIVER_CLAIMS.resource, edits)


def _reserve(uid: str, holds: list[Hold], left_out: set[str], raw: Json | None) -> Json | None:
    claim = DriverClaim.cut(raw) if raw else None
    if not (raw and claim and claim.uid == uid and claim.allocated) or claim.deallocating:
        raise Unschedulable("a ResourceClaim was deallocated or deleted meanwhile")
    newcomers = [hold for hold in holds if hold.id not in claim.users]
    room = max((MOST_USERS if claim.shareable else 1) - len(claim.users), 0)
    left_out.update(hold.id for hold in newcomers[room:])
    added = [reservation(hold.pod) for hold in newcomers[:room]]
    return {"status": {"reservedFor": reservations(raw) + added}} if added else None


def _withdraw(runtime: Runtime, pod: Pod, raw: Json | None) -> Json | None:
    if raw is None or pod.uid not in DriverClaim.cut(raw).users or is_bound(runtime, pod):
        return None
    return {"status": {"reservedFor": [each for each in reservations(raw) if each["uid"] != pod.uid]}}
