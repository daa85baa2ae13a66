"""Writes PodSchedulingContexts: from a queue of their own, on background threads, so that no Binding waits.

What to write is worked out afresh from the snapshot each time, so an item is only a pod's UID.
"""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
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
from state.negotiation import last_written, note_written
from state.queue import CONTEXT_QUEUE, Batch, Outcome
from tasks.devices.edits import (
    guarded,
)
from tasks.events import COURTESY_BACKOFF, about_pod, announce
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 1
_WRITERS = 16

_threads = ThreadPoolExecutor(_WRITERS, "context")  # it starts none until used, so it survives the fork
_idle_writers = BoundedSemaphore(_WRITERS)


def write_contexts(runtime: Runtime) -> str:
    started = 0
    while _idle_writers.acquire(blocking=False):
        write = None
        try:
            write = _next_write(runtime)
        finally:
            if write is None:
                _idle_writers.release()
        if write is None:
            break
        _threads.submit(write)
        started += 1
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


def _next_write(runtime: Runtime) -> Callable[[], None] | None:
    """Takes items until one needs a write. The lease outlasts an update and an apply that both time out."""
    store, lease = runtime.store, 2 * runtime.settings.write_timeout + runtime.settings.lease_duration
    while (batch := queue.take(store, CONTEXT_QUEUE, 1, lease)).items:
        snapshot, outcome = runtime.catch_up(), Outcome(batch.items[0].id)
        hold = snapshot.holds.get(outcome.id)
        if hold and (spec := proposal(snapshot, hold)):
            context = snapshot.objects(CONTEXTS).get(hold.pod.title)
            if (int(context.version) if context else 0) >= last_written(store, hold.id):
                return partial(_propose, runtime, batch, hold.pod, context, spec)
            outcome = Outcome(hold.id, wake_at=batch.now + _RECHECK_SECONDS)
        queue.settle(store, CONTEXT_QUEUE, batch.owner, [outcome])
    return None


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
            note_written(runtime.store, pod.uid, reply.json()["metadata"]["resourceVersion"])
            outcome = Outcome(pod.uid)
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
