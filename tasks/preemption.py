"""Carries out what the ledger says of a preemptor: first its `nominatedNodeName`, then its victims' eviction.

Nothing is decided here, so any worker may repeat any step. The status comes first because it is what
remains if Redis is lost: a pod that has victims is always known to be waiting for them.
"""

import logging
import time
from collections.abc import Iterable

from berth.kube import writes
from berth.kube.api import Call, Json
from berth.model.hold import Hold, nomination_id
from berth.model.kinds import PODS
from berth.model.pod import Pod
from berth.model.victims import victims_of
from state.queue import PREEMPTION_QUEUE, Backoff, Batch, Outcome
from tasks.drain import Tally, drain
from tasks.events import Event, about_pod, announce
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

RENEWAL_SECONDS = 100
"""How often a waiting preemptor renews its nomination, which lasts three times as long."""
_DELETION_SECONDS = 8
_FIRST_RETRY_SECONDS = 0.05  # most failures are conflicts, with the pod's refusal or a kubelet's report


def preempt(runtime: Runtime) -> str:
    return drain(runtime, PREEMPTION_QUEUE, attempt)


def attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    work = _Work(runtime, batch.now)
    nominations = work.publish([Pod.decode(item.body) for item in batch.items])
    events = work.evict(nominations)
    announce(runtime, events)
    unfinished = work.failed | {each.pod.uid for each in nominations if work.failed & {*victims_of(each)}}
    tally["pods evicted"] += len(events)
    tally["to be retried"] += sum(item.id in unfinished for item in batch.items)
    backoff = Backoff(_FIRST_RETRY_SECONDS, runtime.settings.pod_max_backoff)
    return [Outcome(item.id, backoff=backoff if item.id in unfinished else None) for item in batch.items]


class _Work:
    def __init__(self, runtime: Runtime, now: float) -> None:
        self.runtime = runtime
        self.now = now
        self.failed: set[str] = set()
        """The pods for which a call must be made again."""
        self._pods: dict[str, Pod] = {}

    def publish(self, preemptors: list[Pod]) -> list[Hold]:
        """Makes each status agree with the ledger. Gives the nominations that a status now shows."""
        waiting = {uid: raw for uid, raw in self._read(preemptors).items() if not raw["spec"].get("nodeName")}
        nominations = self.runtime.catch_up().nominations
        theirs = {uid: hold for uid in waiting if (hold := nominations.get(nomination_id(uid)))}
        calls = {}
        for uid, raw in waiting.items():
            node = theirs[uid].node if uid in theirs else ""
            if (raw.get("status") or {}).get("nominatedNodeName", "") != node:
                calls[uid] = writes.nominated_node(*_address(raw), _version(raw), node)
        written = self._send(calls)
        return [hold for uid, hold in theirs.items() if uid in written or uid not in calls]

    def evict(self, nominations: list[Hold]) -> list[Event]:
        """An Event for each pod that this call evicted. Only one can, for each write names a version."""
        holds = self.runtime.snapshot.holds
        named = {uid for each in nominations for uid in victims_of(each) if uid in holds}
        running = self._read([holds[uid].pod for uid in named if not holds[uid].pod.terminating])
        causes = self._still_doomed(nominations, running)
        marked = self._send({uid: self._mark(running[uid], each.pod) for uid, each in causes.items()})
        # Marking may take long, and a worker may stall. Neither may delete for a nomination that has ended.
        expires = time.monotonic() + _DELETION_SECONDS
        deletions = {
            uid: writes.pod_deletion(*_address(marked[uid]), uid, _version(marked[uid]))._replace(
                expires=expires
            )
            for uid in self._still_doomed(nominations, marked)
        }
        return [self._event(self._pods[uid], causes[uid]) for uid in self._send(deletions)]

    def _still_doomed(self, nominations: list[Hold], uids: Iterable[str]) -> dict[str, Hold]:
        """Those of the pods that the ledger still names as victims, each with its nomination."""
        current = self.runtime.catch_up().nominations
        return {
            uid: each
            for each in reversed(nominations)
            if each.id in current
            for uid in {*victims_of(each)}.intersection(victims_of(current[each.id]), uids)
        }

    def _read(self, pods: list[Pod]) -> dict[str, Json]:
        """Those that are still there, and not terminating."""
        self._pods |= {pod.uid: pod for pod in pods}
        calls = {pod.uid: Call("GET", PODS.resource.path(pod.namespace, pod.name)) for pod in pods}
        return {
            uid: raw
            for uid, raw in self._send(calls).items()
            if raw["metadata"]["uid"] == uid and not raw["metadata"].get("deletionTimestamp")
        }

    def _send(self, calls: dict[str, Call]) -> dict[str, Json]:
        """The answers to the calls that succeeded, by their pod's UID."""
        answers = {}
        for (uid, call), reply in zip(
            calls.items(), self.runtime.api.send_all([*calls.values()]), strict=True
        ):
            if reply.ok:
                answers[uid] = reply.json()
            elif reply.status != 404:
                self.failed.add(uid)
                level = logging.DEBUG if reply.status == 409 else logging.WARNING
                title = self._pods[uid].title
                log.log(
                    level, "preemption: %s of pod %s will be retried: %s", call.method, title, reply.message
                )
        return answers

    def _mark(self, victim: Json, preemptor: Pod) -> Call:
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{preemptor.scheduler}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": writes.timestamp(self.now),
        }
        return writes.pod_condition(*_address(victim), _version(victim), condition)

    def _event(self, victim: Pod, cause: Hold) -> Event:
        log.info("preempted pod %s on %s for pod %s", victim.title, cause.node, cause.pod.title)
        note = f"Preempted by pod {cause.pod.uid} on node {cause.node}"
        event = about_pod(victim, "Normal", "Preempted", "Preempting", note, self.now)
        return event._replace(controller=cause.pod.scheduler)


def _address(raw: Json) -> tuple[str, str]:
    return raw["metadata"]["namespace"], raw["metadata"]["name"]


def _version(raw: Json) -> str:
    return str(raw["metadata"]["resourceVersion"])
