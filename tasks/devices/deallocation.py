"""Deallocates a claim that keeps its only pod from every node that has room for it."""

import logging

from berth.model.kinds import CLAIMS
from berth.model.pod import Pod
from berth.placement.devices.blocking import blocking_claims
from berth.placement.devices.needs import ELSEWHERE
from berth.placement.devices.negotiation.rule import is_negotiated
from berth.placement.filtering import Refusal
from state import queue
from state.queue import DEALLOCATION_QUEUE, Batch, Offer, Outcome
from tasks.devices.allocation import DEALLOCATED
from tasks.devices.edits import guarded
from tasks.devices.negotiation.contexts import ask_to_deallocate
from tasks.drain import Tally, drain
from tasks.events import COURTESY_BACKOFF
from tasks.runtime import Runtime

log = logging.getLogger(__name__)


def note_refusal(runtime: Runtime, pod: Pod, refusal: Refusal) -> None:
    if pod.shape.claims and ELSEWHERE in refusal.message:
        queue.offer(
            runtime.store, DEALLOCATION_QUEUE, [Offer(pod.uid, pod.encode(), str(runtime.snapshot.position))]
        )


def deallocate(runtime: Runtime) -> str:
    return drain(runtime, DEALLOCATION_QUEUE, _attempt)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    snapshot = runtime.catch_up()
    outcomes = []
    for item in batch.items:
        pod = Pod.decode(item.body)
        if is_negotiated(pod):
            replies = ask_to_deallocate(runtime, pod)
        else:
            blocking = blocking_claims(snapshot, CLAIMS, pod).items()
            replies = runtime.api.send_all(
                [guarded(CLAIMS.resource, key, claim.version, DEALLOCATED) for key, claim in blocking]
            )
        tally["claims deallocated"] += sum(reply.ok for reply in replies)
        # After a 404 or a 409 the claim's event has the pod judged again.
        failed = [reply for reply in replies if not reply.ok and reply.status not in (404, 409)]
        for reply in failed:
            log.warning("cannot deallocate a claim of pod %s: %s", pod.title, reply.message)
        outcomes.append(Outcome(item.id, backoff=COURTESY_BACKOFF if failed else None))
    return outcomes
