"""Writes PodSchedulingContexts: from a queue of their own, so that no Binding waits.

What to write is worked out afresh from the snapshot each time, so an item is only a pod's UID.
"""

import logging

from berth.kube.api import Call, Json, Reply
from berth.kube.writes import update_or_apply
from berth.model.base import FIELD_MANAGER
from berth.model.kinds import CONTEXTS, DRIVER_CLAIMS
from berth.model.negotiation import DriverClaim, SchedulingContext
from berth.model.pod import Pod
from berth.placement.devices.proposal import proposal
from state.negotiation import last_written, note_written
from state.queue import CONTEXT_QUEUE, Batch, Outcome
from tasks.devices.edits import guarded
from tasks.drain import WRITE_BACKOFF, Tally, drain
from tasks.events import about_pod, announce
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 1


def write_contexts(runtime: Runtime) -> str:
    return drain(runtime, CONTEXT_QUEUE, _attempt)


def ask_to_deallocate(runtime: Runtime, pod: Pod, blocking: dict[str, DriverClaim]) -> list[Reply]:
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


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,) = batch.items
    hold = runtime.snapshot.holds.get(item.id)
    if not (hold and (spec := proposal(runtime.snapshot, hold))):
        return [Outcome(item.id)]
    pod, context = hold.pod, runtime.snapshot.objects(CONTEXTS).get(hold.pod.title)
    if (int(context.version) if context else 0) < last_written(runtime.store, pod.uid):
        return [Outcome(item.id, wake_at=batch.now + _RECHECK_SECONDS)]
    reply = _write(runtime, pod, context, spec)
    if reply.ok:
        note = f"waiting for drivers to answer for {spec['selectedNode'] or 'the potential nodes'}"
        event = about_pod(pod, "Normal", "WaitingForDriver", "Scheduling", note, batch.now)
        note_written(runtime.store, pod.uid, reply.json()["metadata"]["resourceVersion"])
        tally["PodSchedulingContexts written"] += 1
    else:
        note = f"cannot write the PodSchedulingContext: {reply.message}"
        log.warning("pod %s: %s", pod.title, note)
        event = about_pod(pod, "Warning", "FailedScheduling", "Scheduling", note, batch.now)
    announce(runtime, [event])
    return [Outcome(item.id, backoff=None if reply.ok else WRITE_BACKOFF)]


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
