"""Writes PodSchedulingContexts: from a queue of their own, on background threads, so that no Binding waits.

What to write is worked out afresh from the snapshot each time, so an item is only a pod's UID.
"""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import BoundedSemaphore

from berth.kube.api import Call, Json, Reply
from berth.kube.writes import FIELD_MANAGER, update_or_apply
from berth.model.kinds import CONTEXTS, DRIVER_CLAIMS
from berth.model.negotiation import SchedulingContext
from berth.model.pod import Pod
from berth.placement.devices.blocking import blocking_claims
from berth.placement.devices.negotiation.proposal import proposal
from state import queue
from state.connection import LEDGER_ERRORS
from state.queue import CONTEXT_QUEUE, Batch, Outcome
from tasks.devices.edits import (
    guarded,
)
from tasks.events import COURTESY_BACKOFF, about_pod, announce
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 30
_WRITERS = 16

_threads = ThreadPoolExecutor(_WRITERS, "context")  # it starts none until used, so it survives the fork
_idle_writers = BoundedSemaphore(_WRITERS)


def write_contexts(runtime: Runtime) -> str:
    started = 0
    while _idle_writers.acquire(blocking=False):
        submitted = False
        try:
            batch = queue.take(runtime.store, CONTEXT_QUEUE, 1, 4 * runtime.settings.write_timeout)
            if not batch.items:
                break
            snapshot = runtime.catch_up()
            hold = snapshot.holds.get(batch.items[0].id)
            if hold and (spec := proposal(snapshot, hold)):
                _threads.submit(
                    _propose, runtime, batch, hold.pod, snapshot.objects(CONTEXTS).get(hold.pod.title), spec
                )
                submitted = True
                started += 1
            else:
                queue.settle(runtime.store, CONTEXT_QUEUE, batch.owner, [Outcome(batch.items[0].id)])
        finally:
            if not submitted:
                _idle_writers.release()
    return f"{started} PodSchedulingContexts being written"


def ask_to_deallocate(runtime: Runtime, pod: Pod) -> list[Reply]:
    blocking = blocking_claims(runtime.snapshot, DRIVER_CLAIMS, pod)
    blocking = {key: claim for key, claim in blocking.items() if not claim.immediate}
    context = runtime.snapshot.objects(CONTEXTS).get(pod.title)
    if blocking and context and context.selected and context.owner == pod.uid:
        # Or the driver would allocate for the same node again.
        reply = _write(runtime, pod, context, {"potentialNodes": list(context.potential), "selectedNode": ""})
        if not reply.ok:
            return [reply]
    patch = {"status": {"deallocationRequested": True, "reservedFor": None}}
    return runtime.api.send_all(
        [guarded(DRIVER_CLAIMS.resource, key, claim.version, patch) for key, claim in blocking.items()]
    )


def _propose(runtime: Runtime, batch: Batch, pod: Pod, context: SchedulingContext | None, spec: Json) -> None:
    """If this fails midway, the item's lease runs out and it is taken again."""
    with suppress(*LEDGER_ERRORS):
        try:
            reply = _write(runtime, pod, context, spec)
        finally:
            _idle_writers.release()
        if reply.ok:
            note = f"waiting for drivers to answer for {spec['selectedNode'] or 'the potential nodes'}"
            event = about_pod(pod, "Normal", "WaitingForDriver", "Scheduling", note, batch.now)
            # It rests, so that an offer made before this write's event came does not repeat the write.
            outcome = Outcome(pod.uid, wake_at=batch.now + _RECHECK_SECONDS)
        else:
            note = f"cannot write the PodSchedulingContext: {reply.message}"
            log.warning("pod %s: %s", pod.title, note)
            event = about_pod(pod, "Warning", "FailedScheduling", "Scheduling", note, batch.now)
            outcome = Outcome(pod.uid, backoff=COURTESY_BACKOFF)
        queue.settle(runtime.store, CONTEXT_QUEUE, batch.owner, [outcome])
        announce(runtime, [event])
        runtime.store.ring(CONTEXT_QUEUE.name)


def _write(runtime: Runtime, pod: Pod, context: SchedulingContext | None, spec: Json) -> Reply:
    resource = CONTEXTS.resource
    if context:
        return update_or_apply(
            runtime.api, resource, pod.namespace, pod.name, context.uid, context.version, {"spec": spec}
        )
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    body = {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": pod.name, "ownerReferences": [owner]},
        "spec": spec,
    }
    return runtime.api.send(
        Call("POST", resource.path(pod.namespace), body, params={"fieldManager": FIELD_MANAGER})
    )
