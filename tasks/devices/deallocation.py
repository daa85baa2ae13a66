"""Deallocates a claim that keeps its only pod from every node that has room for it."""

import logging
from collections.abc import Mapping

import orjson

from berth.model.claims import Claim
from berth.model.kinds import CLAIMS, DRIVER_CLAIMS, Kind
from berth.model.pod import Pod
from berth.placement.devices.extended import served_resources
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.needs import ALLOCATION, AnyClaim
from berth.placement.devices.negotiation import is_negotiated
from berth.placement.filtering import Refusal
from berth.placement.snapshot import Snapshot
from state import queue
from state.queue import DEALLOCATION_QUEUE, Batch, Offer, Outcome
from tasks.devices.edits import DEALLOCATED, guarded
from tasks.devices.negotiation.contexts import ask_to_deallocate
from tasks.drain import WRITE_BACKOFF, Tally, drain
from tasks.runtime import Runtime

log = logging.getLogger(__name__)


def note_refusal(runtime: Runtime, pod: Pod, refusal: Refusal) -> None:
    """Queues the claims whose allocations the refusal names, if they serve nobody else.

    So it does with one that an earlier attempt made for the pod's extended resources, which is never reused.
    """
    snapshot = runtime.snapshot
    keys = [key for cause in refusal.causes for what, key in cause.reason.objects if what == ALLOCATION]
    if served_resources(snapshot, pod.shape):
        made = snapshot.view(Inventory).extended_claims.get(pod.uid, ())
        keys += [key for key in made if snapshot.objects(CLAIMS)[key].allocated]
    if not keys:
        return
    claims: Mapping[str, Claim] = (
        snapshot.objects(DRIVER_CLAIMS) if is_negotiated(pod) else snapshot.objects(CLAIMS)
    )
    holders = snapshot.view(Inventory).holders
    versions = {
        key: claim.version
        for key in keys
        if (claim := claims.get(key)) and set(claim.users) <= {pod.uid} and claim.uid not in holders
    }
    body = f"{orjson.dumps(versions).decode()}\n{pod.encode()}"
    offers = [Offer(pod.uid, body, str(snapshot.position), tenant=pod.namespace)] if versions else []
    queue.offer(runtime.store, DEALLOCATION_QUEUE, offers)


def deallocate(runtime: Runtime) -> str:
    return drain(runtime, DEALLOCATION_QUEUE, _attempt)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,) = batch.items
    listed, _, text = item.body.partition("\n")
    versions, pod = orjson.loads(listed), Pod.decode(text)
    if is_negotiated(pod):
        replies = ask_to_deallocate(runtime, pod, _unchanged(runtime.snapshot, DRIVER_CLAIMS, pod, versions))
    else:
        blocking = _unchanged(runtime.snapshot, CLAIMS, pod, versions).items()
        replies = runtime.api.send_all(
            [guarded(CLAIMS.resource, key, claim.version, DEALLOCATED) for key, claim in blocking]
        )
    tally["claims deallocated"] += sum(reply.ok for reply in replies)
    # After a 404 or a 409 the claim's event has the pod judged again.
    failed = [reply for reply in replies if not reply.ok and reply.status not in (404, 409)]
    for reply in failed:
        log.warning("cannot deallocate a claim of pod %s: %s", pod.title, reply.message)
    return [Outcome(item.id, backoff=WRITE_BACKOFF if failed else None)]


def _unchanged(
    snapshot: Snapshot, kind: Kind[AnyClaim], pod: Pod, versions: dict[str, str]
) -> dict[str, AnyClaim]:
    """The claims that are as they were judged, and that no pod has come to use."""
    return {
        key: claim
        for key, version in versions.items()
        if (claim := snapshot.objects(kind).get(key))
        and claim.version == version
        and claim.uid not in snapshot.view(Inventory).holders
        and pod.uid not in snapshot.holds
    }
