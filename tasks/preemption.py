"""Carries out what the ledger says of a preemptor: first its `nominatedNodeName`, then its victims' eviction.

Nothing is decided here, so any worker may repeat any step. The status comes first because it is what
remains if Redis is lost: a pod that has victims is always known to be waiting for them.

A victim that the API server will not delete is marked so for a while, and its preemptor chooses again.

A gang that goes whole must not be left half evicted. So all its members are marked before any is deleted, and
a marked member is an item of this queue too, which needs neither the nomination nor the ledger that had it.
"""

import logging
import time
from collections.abc import Iterable, Mapping

from berth.kube import writes
from berth.kube.api import Call, Json, Reply
from berth.model.base import timestamp
from berth.model.hold import NOTHING, Hold, nomination_id
from berth.model.kinds import PODS
from berth.model.pod import GANG_VICTIM, Pod, is_doomed
from berth.model.victims import undeletable, victims_of
from berth.placement.gangs.gang import gang_of, membership_of
from berth.placement.nominees import Nominees
from berth.policy import history
from state.history import record
from state.nominations import nominate
from state.queue import POD_QUEUE, PREEMPTION_QUEUE, Backoff, Batch, Outcome, offer
from state.standing_back import yielded_names
from tasks.drain import Tally, drain
from tasks.events import Event, about_pod, announce
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

RENEWAL_SECONDS = 100
"""How often a waiting preemptor renews its nomination, which lasts three times as long."""
UNDELETABLE_SECONDS = 60
_REFUSED = "not preempted, since its deletion was refused"
_CALLED_OFF = "not preempted, since its preemptor no longer needs it to go"
_MOST_TRIES = 7  # at a victim whose deletion fails for what may be a passing reason: about 6 s
_DELETION_SECONDS = 8
_FIRST_RETRY_SECONDS = 0.05  # most failures are conflicts, with the pod's refusal or a kubelet's report


def preempt(runtime: Runtime) -> str:
    return drain(runtime, PREEMPTION_QUEUE, attempt)


def attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    work = _Work(runtime, batch.now, {item.id for item in batch.items if item.misses >= _MOST_TRIES})
    pods = [Pod.decode(item.body) for item in batch.items]
    yielded = yielded_names(runtime.store, runtime.settings)
    nominations = work.publish([pod for pod in pods if not pod.node and pod.scheduler not in yielded])
    events = work.evict(nominations) + work.finish_gangs([pod for pod in pods if pod.node])
    announce(runtime, events)
    tally["victims that cannot be deleted"] += work.choose_again(nominations)
    unfinished = work.failed | {each.pod.uid for each in nominations if work.failed & {*victims_of(each)}}
    tally["pods evicted"] += len(events)
    tally["to be retried"] += sum(item.id in unfinished for item in batch.items)
    backoff = Backoff(_FIRST_RETRY_SECONDS, runtime.settings.pod_max_backoff)
    unfinished |= work.later
    return [Outcome(item.id, backoff=backoff if item.id in unfinished else None) for item in batch.items]


class _Work:
    def __init__(self, runtime: Runtime, now: float, impatient: set[str]) -> None:
        """The `impatient` preemptors give up on a victim at any failure."""
        self.runtime = runtime
        self.now = now
        self.failed: set[str] = set()
        """The pods for which a call must be made again."""
        self.later: set[str] = set()
        """The marked members whose fate is still open."""
        self._impatient = impatient
        self._pods: dict[str, Pod] = {}
        self._unanswered: set[str] = set()
        self._undeletable: dict[str, Reply] = {}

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
        # Nobody is evicted in vain: where several must go, a dry run first shows that all can.
        several = [uid for uid, each in causes.items() if len(victims_of(each)) > 1]
        self._send({uid: _deletion(running[uid], dry_run=True) for uid in several}, causes)
        causes = {uid: each for uid, each in causes.items() if self.failed.isdisjoint(victims_of(each))}
        marked = {uid: running[uid] for uid in causes if is_doomed(running[uid].get("status") or {})}
        marks = {uid: self._mark(running[uid], each.pod) for uid, each in causes.items() if uid not in marked}
        marked |= self._send(marks, causes)
        unmarked = {
            member.key for uid in self.failed & marks.keys() if (member := self._pods[uid].shape.gang)
        }
        due = [
            uid for uid in marked if not (member := self._pods[uid].shape.gang) or member.key not in unmarked
        ]
        # Marking may take long, and a worker may stall. Neither may delete for a nomination that has ended.
        expires = time.monotonic() + _DELETION_SECONDS
        doomed = self._still_doomed(nominations, due)
        deleted = self._send(
            {uid: _deletion(marked[uid])._replace(expires=expires) for uid in doomed}, causes
        )
        self._record({uid: causes[uid] for uid in self._unanswered & doomed.keys()}, is_sure=False)
        self._record({uid: causes[uid] for uid in deleted}, is_sure=True)
        self._send({uid: self._unmark(marked[uid], _REFUSED) for uid in self._undeletable.keys() & marked})
        return [self._event(self._pods[uid], causes[uid]) for uid in deleted]

    def finish_gangs(self, pods: list[Pod]) -> list[Event]:
        """For marked members. Those that a nomination still names are left to that, and looked at later."""
        if not pods:
            return []
        snapshot = self.runtime.catch_up()
        holds = (hold for pod in pods if (hold := snapshot.holds.get(pod.uid)))
        left = {hold.id: hold.pod for hold in holds if hold.pod.doomed and not hold.pod.terminating}
        self.later = left.keys() & snapshot.view(Nominees).victims.keys()
        by_gang: dict[str, list[str]] = {}
        for uid in left.keys() - self.later:
            by_gang.setdefault(membership_of(left[uid]).key, []).append(uid)
        deleted = [left[uid] for key, uids in by_gang.items() for uid in self._finish_gang(key, uids)]
        record(self.runtime.store, [history.eviction_with_gang(pod, self.now) for pod in deleted])
        note = "Preempted with the rest of its gang"
        return [about_pod(pod, "Normal", "Preempted", "Preempting", note, self.now) for pod in deleted]

    def _finish_gang(self, key: str, uids: list[str]) -> list[str]:
        """Deletes these members if the gang is below its minimum by now. Otherwise takes their marks back."""
        gang = gang_of(self.runtime.snapshot, key, [])
        running = self._read([hold.pod for hold in gang.placed])  # the last deletions may not show yet
        if any(hold.id in self.failed for hold in gang.placed):
            self.later.update(uids)
            return []
        marked = {uid: running[uid] for uid in uids if uid in running and is_doomed(running[uid]["status"])}
        present = (membership_of(self._pods[uid]) for uid in running)
        if gang.minimum.less((*present, *gang.succeeded)).size:
            return list(self._send({uid: _deletion(raw) for uid, raw in marked.items()}))
        self._send({uid: self._unmark(raw, _CALLED_OFF) for uid, raw in marked.items()})
        return []

    def choose_again(self, nominations: list[Hold]) -> int:
        """Ends the nominations that name a victim that cannot be deleted. Gives the number of those."""
        store, holds, refused = self.runtime.store, self.runtime.snapshot.holds, self._undeletable
        stuck = {each.pod.uid: each for each in nominations if refused.keys() & victims_of(each)}
        marks = [undeletable(holds[uid]) for uid in refused if uid in holds]
        nominate(store, marks, UNDELETABLE_SECONDS, dropped=list(stuck))
        offer(store, POD_QUEUE, woken=list(stuck))
        events = [
            self._warning(each.pod, uid)
            for each in stuck.values()
            for uid in refused.keys() & victims_of(each)
        ]
        announce(self.runtime, events)
        self.failed -= refused.keys()
        return len(refused)

    def _record(self, causes: Mapping[str, Hold], *, is_sure: bool) -> None:
        """A deletion that got no answer may have landed, and then no later one would record the victim."""
        entries = [
            history.eviction(cause.pod, self._pods[uid], self.now, is_sure=is_sure)
            for uid, cause in causes.items()
        ]
        record(self.runtime.store, entries, replace=is_sure)

    def _still_doomed(self, nominations: list[Hold], uids: Iterable[str]) -> dict[str, Hold]:
        """Those of the pods that the ledger still names as victims, each with its nomination."""
        current = self.runtime.catch_up().nominations
        yielded = yielded_names(self.runtime.store, self.runtime.settings)
        return {
            uid: each
            for each in reversed(nominations)
            if each.id in current and each.pod.scheduler not in yielded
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

    def _send(self, calls: dict[str, Call], causes: Mapping[str, Hold] = NOTHING) -> dict[str, Json]:
        """The answers to the calls that succeeded, by their pod's UID. `causes` are victims' nominations."""
        answers = {}
        for (uid, call), reply in zip(
            calls.items(), self.runtime.api.send_all([*calls.values()]), strict=True
        ):
            if reply.ok:
                answers[uid] = reply.json()
            elif reply.status != 404:
                self.failed.add(uid)
                if reply.unknown:
                    self._unanswered.add(uid)
                is_conflict, cause = reply.status == 409, causes.get(uid)
                if cause and not is_conflict and (cause.pod.uid in self._impatient or not reply.may_yet_work):
                    self._undeletable[uid] = reply
                level, title = logging.DEBUG if is_conflict else logging.WARNING, self._pods[uid].title
                log.log(level, "preemption: %s of pod %s failed: %s", call.method, title, reply.message)
        return answers

    def _mark(self, victim: Json, preemptor: Pod) -> Call:
        suffix = GANG_VICTIM if self._pods[victim["metadata"]["uid"]].shape.gang else ""
        message = f"{preemptor.scheduler}: preempting to accommodate a higher priority pod{suffix}"
        return self._disruption_target(victim, "True", message)

    def _unmark(self, victim: Json, message: str) -> Call:
        return self._disruption_target(victim, "False", message)

    def _disruption_target(self, victim: Json, status: str, message: str) -> Call:
        condition = {
            "type": "DisruptionTarget",
            "status": status,
            "reason": "PreemptionByScheduler",
            "message": message,
            "lastTransitionTime": timestamp(self.now),
        }
        return writes.pod_condition(*_address(victim), _version(victim), condition)

    def _warning(self, preemptor: Pod, victim: str) -> Event:
        note = f"Cannot preempt pod {self._pods[victim].title}: {self._undeletable[victim].message}"
        return about_pod(preemptor, "Warning", "FailedPreemption", "Preempting", note, self.now)

    def _event(self, victim: Pod, cause: Hold) -> Event:
        log.info("preempted pod %s on %s for pod %s", victim.title, victim.node, cause.pod.title)
        note = f"Preempted by pod {cause.pod.uid} on node {victim.node}"
        event = about_pod(victim, "Normal", "Preempted", "Preempting", note, self.now)
        return event._replace(controller=cause.pod.scheduler)


def _deletion(raw: Json, *, dry_run: bool = False) -> Call:
    return writes.pod_deletion(*_address(raw), raw["metadata"]["uid"], _version(raw), dry_run=dry_run)


def _address(raw: Json) -> tuple[str, str]:
    return raw["metadata"]["namespace"], raw["metadata"]["name"]


def _version(raw: Json) -> str:
    return str(raw["metadata"]["resourceVersion"])
