"""Binds committed pods.

A Binding carries the hold's resourceVersion, so it cannot land once the pod has moved past that version.
A hold is released only on seeing that, or the pod gone: never on a timer, or on an unknown outcome.
"""

import logging
from collections.abc import Hashable
from contextlib import suppress

from berth.kube import writes
from berth.kube.api import ApiError, Call, Json, Reply
from berth.model.hold import Hold, HoldState
from berth.model.kinds import NODES, PODS, read
from berth.model.pod import Pod
from berth.placement.profile import rules_for
from berth.placement.rule import PreBind
from berth.placement.sizing import sized
from berth.placement.versions import is_at_least
from berth.settings import Lane
from state import ledger
from state.queue import BINDING_QUEUE, Backoff, Batch, Item, Outcome, Park
from state.standing_back import yielded_names
from tasks.devices.allocation import AllocateDevices
from tasks.devices.negotiation.reservation import NegotiateDevices
from tasks.drain import Tally, drain
from tasks.gangs.reporting import report_unbound
from tasks.pre_bind import GiveUp, PreBindPlugin, Results, Wait
from tasks.refusals import not_scheduled, reread
from tasks.runtime import Runtime
from tasks.vms.first_permit import RecordFirstPermit
from tasks.volumes import BindVolumes

log = logging.getLogger(__name__)

PRE_BIND_PLUGINS: dict[PreBind, PreBindPlugin] = {
    PreBind.BIND_VOLUMES: BindVolumes(),
    PreBind.ALLOCATE_DEVICES: AllocateDevices(),
    PreBind.NEGOTIATE_DEVICES: NegotiateDevices(),
    PreBind.RECORD_PERMIT: RecordFirstPermit(),
}


def bind_pods(runtime: Runtime) -> str:
    return drain(runtime, BINDING_QUEUE, attempt, together=_shared_claims)


def attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    holds, outcomes = [], []
    for item in batch.items:
        hold = runtime.snapshot.holds.get(item.id)
        if hold and hold.state is HoldState.BINDING:
            latest = Pod.decode(item.body)
            pod = hold.pod._replace(terminating=latest.terminating, nominated=latest.nominated)
            holds.append(hold._replace(pod=pod))
        else:
            outcomes.append(Outcome(item.id, again=not hold))
    return outcomes + Binder(runtime, batch, tally).bind(holds)


def _shared_claims(runtime: Runtime, item: Item) -> Hashable:
    """Pods that share a device claim are written into it together."""
    hold = runtime.snapshot.holds.get(item.id)
    shared = [ref.claim for ref in hold.pod.shape.claims if not ref.template] if hold else []
    return (item.tenant, min(shared)) if shared else item.id


class Binder:
    def __init__(self, runtime: Runtime, batch: Batch, tally: Tally) -> None:
        self.runtime = runtime
        self.batch = batch
        self.tally = tally
        self.position = runtime.snapshot.position
        """A change during the writes must wake a pod that then waits."""
        self.backoff = Backoff(runtime.settings.pod_initial_backoff, runtime.settings.pod_max_backoff)

    def bind(self, holds: list[Hold]) -> list[Outcome]:
        held_back = self._pre_bind(holds)
        return [*self._send([hold for hold in holds if hold.id not in held_back]), *held_back.values()]

    def _send(self, holds: list[Hold]) -> list[Outcome]:
        if not holds:
            return []
        replies = self.runtime.api.send_all([_binding(hold) for hold in holds])
        return [self._conclude(hold, reply) for hold, reply in zip(holds, replies, strict=True)]

    def _pre_bind(self, holds: list[Hold]) -> dict[str, Outcome]:
        """The outcomes of those that may not be bound now."""
        nodes = self.runtime.snapshot.objects(NODES)
        results: Results = {
            hold.id: GiveUp(f'node "{hold.node}" is gone') for hold in holds if hold.node not in nodes
        }
        results |= {hold.id: GiveUp("the pod is being deleted") for hold in holds if hold.pod.terminating}
        results |= self._yielded(holds)
        steps = {hold.id: self._steps(hold) for hold in holds}
        for step, plugin in PRE_BIND_PLUGINS.items():
            if due := [hold for hold in holds if hold.id not in results and step in steps[hold.id]]:
                results |= plugin.pre_bind_all(self.runtime, due, self.batch.now)
                results |= self._yielded(due)  # those writes may have taken long
        return {hold.id: self._hold_back(hold, results[hold.id]) for hold in holds if hold.id in results}

    def _yielded(self, holds: list[Hold]) -> Results:
        names = yielded_names(self.runtime.store, self.runtime.settings)
        reason = GiveUp("Berth stands back for kube-scheduler")
        return {hold.id: reason for hold in holds if hold.pod.scheduler in names}

    def _steps(self, hold: Hold) -> list[PreBind]:
        """What must be written before the Binding: what the pod's rules declare, and a VM's first permit."""
        rules = rules_for(self.runtime.snapshot, hold.pod.shape)
        steps = [step for rule in rules if (step := rule.pre_bind(hold))]
        return [*steps, PreBind.RECORD_PERMIT] if hold.pod.shape.runner else steps

    def _hold_back(self, hold: Hold, result: Wait | GiveUp | ApiError) -> Outcome:
        if isinstance(result, Wait):
            self.tally["waiting to be bound"] += 1
            if hold.pod.nominated != hold.node and is_at_least(self.runtime.snapshot, 35):
                with suppress(ApiError):
                    self._nominate(hold)
            park = Park(hold.id, result.cures | {NODES.name}, self.position)
            return Outcome(hold.id, park=park, wake_at=self.batch.now + result.seconds, lane=Lane.WRITE)
        if isinstance(result, ApiError):
            return self._later(hold, str(result))
        try:
            return self._give_up(hold, result.reason)
        except ApiError as error:
            return self._later(hold, str(error))

    def _nominate(self, hold: Hold) -> None:
        """Shows autoscalers where a waiting pod will go. The pod is bound as well if this fails."""
        raw = reread(self.runtime, hold.pod)
        if raw is None or raw["spec"].get("nodeName") or not self._is_unchanged(hold, raw):
            return
        pod, version = hold.pod, raw["metadata"]["resourceVersion"]
        reply = self.runtime.api.send(writes.nominated_node(pod.namespace, pod.name, version, hold.node))
        newer = reply.checked()["metadata"]["resourceVersion"]
        ledger.move_version(self.runtime.store, self.batch.owner, hold, newer)

    def _conclude(self, hold: Hold, reply: Reply) -> Outcome:
        if reply.ok:
            self.tally["bound"] += 1
            return Outcome(hold.id)  # the pod's own event confirms the hold
        if reply.may_yet_work:
            return self._later(hold, reply.message)
        try:
            return self._reconcile(hold, resend=True) or self._give_up(
                hold, f"binding rejected: {reply.message}"
            )
        except ApiError as error:
            return self._later(hold, str(error))

    def _reconcile(self, hold: Hold, *, resend: bool) -> Outcome | None:
        """Acts on the pod as the API server has it. None if it is still unbound at the hold's version."""
        raw = reread(self.runtime, hold.pod)
        if raw is None:
            return self._release(hold, Outcome(hold.id))
        if raw["spec"].get("nodeName"):
            return Outcome(hold.id)  # its event moves the hold, if another binder won
        version = raw["metadata"]["resourceVersion"]
        if version == hold.version:
            return None
        if not (resend and self._is_unchanged(hold, raw)) or self._yielded([hold]):
            return self._release(hold, Outcome(hold.id, backoff=self.backoff))
        if ledger.move_version(self.runtime.store, self.batch.owner, hold, version):
            reply = self.runtime.api.send(_binding(hold._replace(version=version)))
            if reply.ok or reply.may_yet_work:
                return self._conclude(hold, reply)
        return Outcome(hold.id, again=True)

    def _is_unchanged(self, hold: Hold, raw: Json) -> bool:
        pod, _ = read(PODS, raw)
        measured = pod and sized(self.runtime.snapshot, pod)
        return bool(measured and not measured.terminating and measured.shape.key == hold.pod.shape.key)

    def _give_up(self, hold: Hold, reason: str) -> Outcome:
        """Reports the reason. That write moves the pod's version, so no Binding in flight can land."""
        log.warning("giving up on %s for pod %s: %s", hold.node, hold.pod.title, reason)
        self.tally["given up"] += 1
        if hold.pod.shape.gang and not hold.pod.terminating:
            report_unbound(self.runtime, hold.pod, reason, self.batch.now)
        reply = self.runtime.api.send(
            not_scheduled(
                hold.pod, hold.version, "SchedulerError", reason, self.batch.now, nominatedNodeName=None
            )
        )
        return self._reconcile(hold, resend=False) or self._later(hold, reason if reply.ok else reply.message)

    def _release(self, hold: Hold, outcome: Outcome) -> Outcome:
        for step in self._steps(hold):
            PRE_BIND_PLUGINS[step].unreserve(self.runtime, hold)
        ledger.release(self.runtime.store, self.batch.owner, hold)
        return outcome

    def _later(self, hold: Hold, cause: str) -> Outcome:
        log.warning("pod %s keeps its room on %s, to be bound later: %s", hold.pod.title, hold.node, cause)
        self.tally["to be retried"] += 1
        return Outcome(hold.id, backoff=self.backoff, lane=Lane.WRITE)


def _binding(hold: Hold) -> Call:
    return writes.binding(hold.pod.namespace, hold.pod.name, hold.pod.uid, hold.version, hold.node)
