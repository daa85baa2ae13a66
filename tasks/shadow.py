"""Shadow mode's one task: compares what others have decided with what Berth would.

Kinds reach the ledger in no common order, and the other scheduler needs time to notice a change. So one
agreeing look settles a case, while a difference takes two looks that lie `shadow_grace` apart.
"""

import logging
from functools import cached_property

from berth.model.pod import Pod
from berth.model.requests.request import PROVISIONED, Request
from berth.placement import shadowing
from berth.placement.gangs.gang import Gang
from berth.placement.placer import Placer
from berth.placement.shadowing import Finding, Opinion
from berth.policy.gangs.messages import objection
from berth.policy.gangs.shadowing import of_gang
from state import shadow
from state.gangs import Waiting
from state.queue import SHADOW_QUEUE, Batch, Outcome, Park
from state.shadow import Doubt, Look
from tasks.drain import Tally, drain
from tasks.gangs.waking import resolve
from tasks.runtime import Runtime

log = logging.getLogger(__name__)

_UNTIL_DECIDED = Park("undecided", frozenset(), 0)


def compare_decisions(runtime: Runtime) -> str:
    return drain(runtime, SHADOW_QUEUE, attempt)


def attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    comparison = _Comparison(runtime, batch)
    looks = [comparison.look_at(each) for each in comparison.subjects if comparison.is_decided(each)]
    news = shadow.record(runtime.store, batch.owner, looks) if looks else set()
    outcomes = {item.id: Outcome(item.id, park=_UNTIL_DECIDED) for item in batch.items}
    waiting = {each.uid for each in comparison.subjects if not _is_granted(each)}
    for look in looks:
        if look.id in news and look.difference:
            log.warning("%s", look.difference, extra={"finding": look.finding})
            tally["differences found"] += 1
        again = look.id in waiting or look.doubt
        outcomes[look.id] = Outcome(look.id, wake_at=batch.now + comparison.grace if again else None)
    tally["decisions compared"] += len(looks)
    return list(outcomes.values())


class _Comparison:
    def __init__(self, runtime: Runtime, batch: Batch) -> None:
        self.runtime = runtime
        self.now = batch.now
        self.grace = runtime.settings.shadow_grace
        self.subjects = [shadow.subject(item.body) for item in batch.items]
        keys = {each.shape.gang.key for each in self.subjects if isinstance(each, Pod) and each.shape.gang}
        unbound = {key: shadow.read_unbound_members(runtime.store, key) for key in keys}
        self.snapshot = runtime.catch_up()
        self.gangs = {key: resolve(self.snapshot, key, Waiting(pods, 0)) for key, pods in unbound.items()}
        self.doubts = shadow.read_doubts(runtime.store, [item.id for item in batch.items])

    def is_decided(self, subject: Pod | Request) -> bool:
        """By a scheduler that is of interest: any, unless names were given."""
        settings = self.runtime.settings
        is_named = "scheduler_names" in settings.model_fields_set
        if isinstance(subject, Pod) and is_named and subject.scheduler not in settings.scheduler_names:
            return False
        return _is_granted(subject) or shadow.is_refused(subject)

    def look_at(self, subject: Pod | Request) -> Look:
        if isinstance(subject, Request):
            return self._at_request(subject)
        gang = self.gangs[subject.shape.gang.key] if subject.shape.gang else None
        if subject.node:
            return self._at_binding(subject, gang)
        return self._at_gang(subject, gang) if gang and not gang.is_open else self._at_waiting_pod(subject)

    def _at_binding(self, pod: Pod, gang: Gang | None) -> Look:
        hold = self.snapshot.holds.get(pod.uid)
        if hold is None:
            return Look(pod.uid)
        held_back = objection(self.snapshot, gang) if gang and not hold.pod.terminating else ""
        opinion = Opinion(held_back) if held_back else shadowing.of_binding(self.snapshot, hold)
        if not opinion.refusal:
            return Look(pod.uid, finding=Finding.POD_AGREED)
        if doubt := self._unconfirmed(pod.uid, opinion):
            return Look(pod.uid, doubt)
        if not held_back and shadow.node_changed_at(self.runtime.store, pod.node) > hold.since - self.grace:
            return Look(pod.uid, finding=Finding.INCONCLUSIVE)  # the scheduler may have seen another node
        said = f"{pod.scheduler} bound pod {pod.title} to {pod.node}; Berth would refuse: {opinion.refusal}"
        return Look(pod.uid, None, Finding.WOULD_REFUSE, said)

    def _at_waiting_pod(self, pod: Pod) -> Look:
        earlier = self.doubts.get(pod.uid, Doubt(0))
        opinion = shadowing.of_waiting_pod(self.snapshot, pod, earlier.nodes, earlier.since)
        if opinion.refusal:
            return Look(pod.uid, finding=None if earlier.since else Finding.POD_AGREED)
        if doubt := self._unconfirmed(pod.uid, opinion):
            return Look(pod.uid, doubt)
        said = f"{pod.scheduler} left pod {pod.title} pending; Berth would place it on {opinion.nodes[0]}"
        return Look(pod.uid, None, Finding.WOULD_PLACE, f"{said}. It was told: {pod.refusal}")

    def _at_gang(self, pod: Pod, gang: Gang) -> Look:
        """A gang is judged once, at the first of its pods that was refused."""
        if pod.uid != next((each.uid for each in gang.waiting if shadow.is_refused(each)), None):
            return Look(pod.uid)
        earlier = self.doubts.get(pod.uid, Doubt(0))
        opinion = of_gang(Placer(self.snapshot), gang, earlier.nodes, earlier.since)
        # After a plan that no longer holds, the scheduler gets its time again.
        if opinion.refusal and (earlier.nodes or not gang.placed):
            return Look(pod.uid, finding=None if earlier.since else Finding.POD_AGREED)
        if earlier.since and opinion.nodes and not earlier.nodes:
            return Look(pod.uid, Doubt(self.now, opinion.nodes))  # room has come since the last look
        if doubt := self._unconfirmed(pod.uid, opinion):
            return Look(pod.uid, doubt)
        left, missing = f"{pod.scheduler} left gang {gang.name.title}", gang.missing.size
        if opinion.refusal:
            said = f"{left} {missing} short of its {gang.minimum.size} pods, with {len(gang.placed)} bound"
            return Look(pod.uid, None, Finding.GANG_IN_PART, f"{said}; Berth would start all or none")
        said = f"{left} pending; Berth finds room for the {missing} it lacks. It was told: {pod.refusal}"
        return Look(pod.uid, None, Finding.WOULD_PLACE, said)

    def _at_request(self, request: Request) -> Look:
        uid, opinion = request.uid, self._of_requests.get(request.uid)
        if opinion is None:
            return Look(uid)
        if _is_granted(request) != bool(opinion.refusal):
            return Look(uid, finding=Finding.REQUEST_AGREED)
        if doubt := self._unconfirmed(uid, opinion):
            return Look(uid, doubt)
        if opinion.refusal:
            said = f"request {request.title} was provisioned; Berth finds no room: {opinion.refusal}"
            return Look(uid, None, Finding.WOULD_NOT_PROVISION, said)
        said = f"request {request.title} was not provisioned; Berth finds room for all its pods"
        return Look(uid, None, Finding.WOULD_PROVISION, said)

    @cached_property
    def _of_requests(self) -> dict[str, Opinion]:
        uids = [each.uid for each in self.subjects if isinstance(each, Request)]
        asked = {uid: self.doubts.get(uid, Doubt(0)).nodes for uid in uids}
        return shadowing.of_requests(Placer(self.snapshot), asked)

    def _unconfirmed(self, uid: str, opinion: Opinion) -> Doubt | None:
        """The doubt that this disagreement is, unless it has lasted long enough to be a difference."""
        doubt = self.doubts.get(uid, Doubt(self.now, opinion.nodes))
        return doubt if round(self.now - doubt.since, 3) < self.grace else None


def _is_granted(subject: Pod | Request) -> bool:
    return bool(subject.node if isinstance(subject, Pod) else subject.since(PROVISIONED))
