"""A placer that makes room for the pods that fit nowhere.

Each nomination goes into the snapshot at once, so later pods of the batch neither take its room nor count
on its victims' room a second time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from berth.model.hold import nomination_id
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, SPENT
from berth.model.victims import Renomination, is_preemptors, preempting, victims_of
from berth.placement.arrays import Mask
from berth.placement.evictions import Evictions, stocks_for, takes_to_keep
from berth.placement.filtering import Cause, Refusal, Verdict, filter_nodes, refusal_of
from berth.placement.nominees import Nominees
from berth.placement.placer import Decision, Placer
from berth.placement.preemption.search import Candidate, Search, helpful_nodes, is_evictable, with_whole_gangs
from berth.placement.profile import profile_of
from berth.placement.registry import PREEMPTION
from berth.placement.rule import Reason
from berth.placement.snapshot import Snapshot

MOST_PREEMPTIONS = 32
"""In one batch, so that it is decided well within a turn."""
_NEVER = Reason("PreemptionForbidden", "not eligible due to preemptionPolicy=Never.")
_WAITING = Reason("AwaitingVictims", "not eligible due to a terminating pod on the nominated node.")


def yet_to_go(snapshot: Snapshot, pods: Iterable[Pod], victims: Iterable[str]) -> list[str]:
    """Those of the victims that still have room, or anything else that these pods may need."""
    holds, evictions = snapshot.holds, Evictions(snapshot, stocks_for(snapshot, pods))
    # A kept slot that a status still promises is spent first.
    return [
        uid
        for uid in victims
        if uid in holds or SPENT + uid.removeprefix(OPEN) in holds or evictions.leftovers(uid)
    ]


def displace(snapshot: Snapshot, pod: Pod, node: str) -> tuple[Pod, ...]:
    """Drops the nominations of the node's preemptors of lower priority, and gives those pods."""
    others = snapshot.nominations_at.get(snapshot.nodes.row_of[node], {}).values()
    lower = [each for each in others if is_preemptors(each) and each.pod.shape.priority < pod.shape.priority]
    for each in lower:
        snapshot.drop_hold(each.id)
    return tuple(each.pod for each in lower)


class PreemptingPlacer(Placer):
    """Pods that get no decision are to be decided in the next batch."""

    def __init__(
        self,
        snapshot: Snapshot,
        seed: int | None = None,
        is_late: Callable[[], bool] = lambda: False,
    ) -> None:
        """Once `is_late`, it starts on no further group of pods. The first group is always decided."""
        super().__init__(snapshot, seed)
        self.renominations: dict[str, Renomination] = {}
        """By pod. They are to be committed along with the placements."""
        self._preemptions = 0
        self._is_late = is_late
        self._has_begun = False

    def group_of(self, pod: Pod) -> str:
        return pod.uid if pod.nominated or pod.uid in self.renominations else super().group_of(pod)

    def _must_stop(self) -> bool:
        return self._preemptions >= MOST_PREEMPTIONS or (self._has_begun and self._is_late())

    def _headroom_when_full(self, pod: Pod, verdict: Verdict) -> int | Refusal:
        if reason := self._why_not_now(pod, verdict):
            return self._refusal(pod, verdict, [Cause(PREEMPTION, reason)])
        search = self._search(pod, verdict)
        return search.breadth if any(search.candidates()) else self._refusal_after(pod, verdict, search)

    def _place_alike(self, pods: Sequence[Pod], within: Mask | None) -> Iterator[Decision]:
        if self._must_stop():
            return  # they could take room that an earlier pod, left for the next batch, needs
        self._has_begun = True
        if (row := self._nominated_row(pods[0])) is not None:
            own = self.snapshot.nodes.only(row)
            if (within is None or within[row]) and filter_nodes(self.snapshot, pods[0], own).feasible[row]:
                within = own
        yield from super()._place_alike(pods, within)

    def _refuse(self, pods: Sequence[Pod], verdict: Verdict) -> Iterator[Decision]:
        for index, pod in enumerate(pods):
            if reason := self._why_not_now(pod, verdict):
                refusal = self._refusal(pod, verdict, [Cause(PREEMPTION, reason)])
                self._keep_or_clear(pod, keep=reason == _WAITING)
            elif candidate := (search := self._search(pod, verdict)).best():
                self._nominate(pod, candidate)
                yield pod, refusal_of(self.snapshot, verdict)
                # With no UID, the new nomination counts against it as it does against the next such pod.
                verdict = filter_nodes(self.snapshot, pod._replace(uid=""))
                if self._must_stop() or verdict.feasible.any():
                    return
                continue
            else:
                refusal = self._refusal_after(pod, verdict, search)
                self._keep_or_clear(pod, keep=False)
            yield from ((each, refusal) for each in pods[index:])
            return

    def _why_not_now(self, pod: Pod, verdict: Verdict) -> Reason | None:
        if pod.shape.preemption_policy == "Never" or not profile_of(self.snapshot, pod.shape).preempts:
            return _NEVER
        own = self.snapshot.nominations.get(nomination_id(pod.uid))
        if own and self._awaited(pod) and helpful_nodes(verdict)[self.snapshot.nodes.row_of[own.node]]:
            return _WAITING
        return None

    def _awaited(self, pod: Pod) -> list[str]:
        """Its victims that have yet to go. If the ledger has lost their names, the terminating pods there."""
        own = self.snapshot.nominations.get(nomination_id(pod.uid))
        if own and (named := victims_of(own)):
            return yet_to_go(self.snapshot, [pod], named)
        if (row := self._nominated_row(pod)) is None:
            return []
        there = self.snapshot.holds_at.get(row, {}).values()
        return [hold.id for hold in there if hold.pod.terminating and is_evictable(hold, pod.shape.priority)]

    def _nominated_row(self, pod: Pod) -> int | None:
        own = self.snapshot.nominations.get(nomination_id(pod.uid))
        return (
            self.snapshot.nodes.row_of.get(own.node if own else pod.nominated)
            if own or pod.nominated
            else None
        )

    def _search(self, pod: Pod, verdict: Verdict) -> Search:
        victims, awaited = self.snapshot.view(Nominees).victims, self._awaited(pod)
        return Search(self.snapshot, pod, verdict, {*victims, *awaited} if awaited else victims)

    def _nominate(self, pod: Pod, candidate: Candidate) -> None:
        snapshot = self.snapshot
        # Before any nomination is displaced, since its victims count too.
        victims = with_whole_gangs(snapshot, pod, (each.id for each in candidate.victims + candidate.leaving))
        displaced = displace(snapshot, pod, candidate.node)
        nomination = preempting(
            pod, candidate.node, victims, takes_to_keep(snapshot, pod, candidate.node, victims)
        )
        snapshot.put_hold(nomination)
        self.renominations[pod.uid] = Renomination(pod, nomination, displaced, is_new=True)
        self._preemptions += 1

    def _keep_or_clear(self, pod: Pod, *, keep: bool) -> None:
        own = self.snapshot.nominations.get(nomination_id(pod.uid))
        if own and keep:
            awaited = self._awaited(pod)
            takes = takes_to_keep(self.snapshot, pod, own.node, awaited, own.takes)
            self.snapshot.put_hold(nomination := preempting(pod, own.node, awaited, takes))
            self.renominations[pod.uid] = Renomination(pod, nomination)
        elif own or pod.nominated:
            self.snapshot.drop_hold(nomination_id(pod.uid))
            self.renominations[pod.uid] = Renomination(pod, None)

    def _refusal_after(self, pod: Pod, verdict: Verdict, search: Search) -> Refusal:
        refusal = self._refusal(pod, verdict, search.causes)
        return refusal._replace(cures=refusal.cures | search.cures)

    def _refusal(self, pod: Pod, verdict: Verdict, preemption: Sequence[Cause]) -> Refusal:
        """Adds what kube-scheduler's PostFilter phase says: the rules' remarks, then why not to preempt."""
        refusal, profile = refusal_of(self.snapshot, verdict), profile_of(self.snapshot, pod.shape)
        rules = profile.rules
        last_reached = rules.index(verdict.pre_filter[0]) if verdict.pre_filter else len(rules)
        for index, rule in enumerate(rules):
            if said := rule.post_filter(pod, filtered=not verdict.pre_filter, reached=index <= last_reached):
                refusal = refusal._replace(remarks=(*refusal.remarks, *filter(None, [said.remark])))
                if said.is_last:
                    return refusal
        return refusal._replace(preemption=tuple(preemption)) if profile.preempts else refusal
