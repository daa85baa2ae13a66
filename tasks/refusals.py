"""Tells refused pods why. The write carries a resourceVersion, so it never lands on a pod that was bound."""

from collections.abc import Sequence

import orjson

from berth.kube import writes
from berth.kube.api import ApiError, Call, Json, Reply
from berth.model.base import timestamp
from berth.model.kinds import PODS
from berth.model.pod import Pod, refusal_in
from berth.model.shape import shape_of
from state import queue
from state.queue import REFUSAL_QUEUE, Batch, Offer, Outcome
from state.standing_back import yielded_names
from tasks.drain import WRITE_BACKOFF, Tally, drain
from tasks.events import about_pod, announce
from tasks.runtime import Runtime


def tell_why(runtime: Runtime, refused: Sequence[tuple[Pod, str]], reason: str = "Unschedulable") -> None:
    """Queues the writes, so that they give way to Bindings. An unchanged message needs none."""
    offers = [
        Offer(
            pod.uid, orjson.dumps((message, reason, *pod[1:])).decode(), digest=message, tenant=pod.namespace
        )
        for pod, message in refused
        if message != pod.refusal
    ]
    unchanged = [pod.uid for pod, message in refused if message == pod.refusal]
    queue.offer(runtime.store, REFUSAL_QUEUE, offers, withdrawn=unchanged)


def write_refusals(runtime: Runtime) -> str:
    return drain(runtime, REFUSAL_QUEUE, _attempt)


def not_scheduled(pod: Pod, version: str, reason: str, message: str, now: float, **status: object) -> Call:
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    condition["lastProbeTime"] = timestamp(now)
    if not pod.refusal:
        condition["lastTransitionTime"] = condition["lastProbeTime"]
    return writes.pod_condition(pod.namespace, pod.name, version, condition, **status)


def reread(runtime: Runtime, pod: Pod) -> Json | None:
    """The pod as it is now, or None if it is gone, even if another has its name."""
    raw = runtime.api.get(PODS.resource.path(pod.namespace, pod.name))
    return raw if raw and raw["metadata"]["uid"] == pod.uid else None


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,) = batch.items
    message, reason, *own = orjson.loads(item.body)
    pod = Pod(shape_of({"namespace": item.tenant}), *own)
    if pod.scheduler in yielded_names(runtime.store, runtime.settings):
        return [Outcome(pod.uid)]
    reply: Reply | None = runtime.api.send(not_scheduled(pod, pod.version, reason, message, batch.now))
    if reply and reply.status == 409:
        reply = _retry(runtime, pod, reason, message, batch.now)
    if reply and reply.ok:
        announce(runtime, [about_pod(pod, "Warning", "FailedScheduling", "Scheduling", message, batch.now)])
        tally["refusals written"] += 1
    is_settled = reply is None or reply.ok or reply.status == 404
    return [Outcome(pod.uid, backoff=None if is_settled else WRITE_BACKOFF)]


def _retry(runtime: Runtime, pod: Pod, reason: str, message: str, now: float) -> Reply | None:
    """Writes at the pod's present version. None if there is nothing to say any more."""
    try:
        raw = reread(runtime, pod)
    except ApiError as error:
        return Reply(error.status)
    if raw is None or raw["spec"].get("nodeName") or refusal_in(raw.get("status") or {}) == message:
        return None
    version = raw["metadata"]["resourceVersion"]
    return runtime.api.send(not_scheduled(pod, version, reason, message, now))
