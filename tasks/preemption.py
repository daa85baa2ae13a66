"""Carries out what the ledger says of a preemptor: first its `nominatedNodeName`, then its victims' eviction.

Nothing is decided here, so any worker may repeat any step. The status comes first because it is what
remains if Redis is lost: a pod that has victims is always known to be waiting for them.
"""

import logging

from berth.kube import writes
from berth.kube.api import ApiError, Json
from berth.model.hold import Hold, nomination_id
from berth.model.pod import Pod
from berth.model.victims import victims_of
from state.queue import PREEMPTION_QUEUE, Backoff, Batch, Outcome
from tasks.drain import Tally, drain
from tasks.events import about_pod, announce
from tasks.refusals import reread
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

RENEWAL_SECONDS = 100
"""How often a waiting preemptor renews its nomination, which lasts three times as long."""
_TRIES = 3


def preempt(runtime: Runtime) -> str:
    return drain(runtime, PREEMPTION_QUEUE, attempt)


def attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    backoff = Backoff(runtime.settings.pod_initial_backoff, runtime.settings.pod_max_backoff)
    outcomes = []
    for item in batch.items:
        pod = Pod.decode(item.body)
        try:
            _carry_out(runtime, pod, batch.now, tally)
            outcomes.append(Outcome(item.id))
        except ApiError as error:
            log.warning("preemption for pod %s will be tried again: %s", pod.title, error)
            tally["to be retried"] += 1
            outcomes.append(Outcome(item.id, backoff=backoff))
    return outcomes


def _carry_out(runtime: Runtime, pod: Pod, now: float, tally: Tally) -> None:
    """A conflict is most often with the pod's refusal, or with a kubelet's report: it is retried at once."""
    for tries_left in reversed(range(_TRIES)):
        try:
            if nomination := _publish(runtime, pod):
                for uid in victims_of(nomination):
                    tally["pods evicted"] += _evict(runtime, nomination, uid, now)
            return
        except ApiError as error:
            if error.status != 409 or not tries_left:
                raise


def _publish(runtime: Runtime, pod: Pod) -> Hold | None:
    """Makes the status agree with the ledger. Gives the nomination, if the pod still waits for it."""
    raw = reread(runtime, pod)
    if raw is None or raw["spec"].get("nodeName") or _is_terminating(raw):
        return None
    nomination = runtime.catch_up().nominations.get(nomination_id(pod.uid))
    node = nomination.node if nomination else ""
    if (raw.get("status") or {}).get("nominatedNodeName", "") != node:
        call = writes.nominated_node(pod.namespace, pod.name, raw["metadata"]["resourceVersion"], node)
        runtime.api.send(call).checked()
    return nomination


def _evict(runtime: Runtime, nomination: Hold, uid: str, now: float) -> bool:
    """True if this call did it. Only one worker can, for each write names the victim's version."""
    hold, preemptor = runtime.snapshot.holds.get(uid), nomination.pod
    if hold is None or hold.pod.terminating:
        return False
    victim, raw = hold.pod, reread(runtime, hold.pod)
    # Fetched before the ledger is read: a worker that stalls from here on finds its right to write lapsed.
    api = runtime.api
    current = runtime.catch_up().nominations.get(nomination.id)
    if raw is None or _is_terminating(raw) or current is None or uid not in victims_of(current):
        return False
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{preemptor.scheduler}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": writes.timestamp(now),
    }
    version = raw["metadata"]["resourceVersion"]
    reply = api.send(writes.pod_condition(victim.namespace, victim.name, version, condition))
    if reply.status != 404:
        version = reply.checked()["metadata"]["resourceVersion"]
        reply = api.send(writes.pod_deletion(victim.namespace, victim.name, uid, version))
    if reply.status == 404:
        return False
    reply.checked()
    log.info("preempted pod %s on %s for pod %s", victim.title, hold.node, preemptor.title)
    note = f"Preempted by pod {preemptor.uid} on node {hold.node}"
    event = about_pod(victim, "Normal", "Preempted", "Preempting", note, now)
    announce(runtime, [event._replace(controller=preemptor.scheduler)])
    return True


def _is_terminating(raw: Json) -> bool:
    return bool(raw["metadata"].get("deletionTimestamp"))
