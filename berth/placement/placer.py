"""Chooses nodes for a batch of pods, each choice resting on those before it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np

from berth.model.hold import NOTHING, Hold, HoldState, hold_for, nomination_id
from berth.model.pod import Pod
from berth.placement.alike import Likeness
from berth.placement.arrays import Mask
from berth.placement.bookings.confinement import confinement_of
from berth.placement.bookings.consumers import slots_for, slots_left
from berth.placement.filtering import (
    Refusal,
    Verdict,
    coupling_rules,
    filter_nodes,
    refiltering,
    refusal_of,
    reserved,
)
from berth.placement.nominees import Nominees, copies_fitting
from berth.placement.profile import profile_of
from berth.placement.ranking import Ranking
from berth.placement.rule import Rule
from berth.placement.score import Weights
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time


class Placement(NamedTuple):
    hold: Hold
    coupled: bool
    """It rests on more than sums, so it stands only if nothing else was placed meanwhile."""


Decision = tuple[Pod, Placement | Refusal]


def occupy(snapshot: Snapshot, placements: Iterable[Placement]) -> None:
    """Puts placements that were found in an earlier `what_if` into the snapshot, as slots."""
    for placement in placements:
        check_time()
        snapshot.put_hold(placement.hold._replace(state=HoldState.SLOT))


class Placer:
    """Adds a hold to the snapshot for each pod that it places, so use it inside `Snapshot.what_if`."""

    def __init__(self, snapshot: Snapshot, seed: int | None = None, packing: Weights = ()) -> None:
        """Ties break by node name; with a seed, in an order of its own, so that workers seldom collide.

        With `packing`, it fills nodes one by one by those resources, whatever the pods' profiles prefer.
        """
        self.snapshot = snapshot
        self.seed = seed
        self.packing = packing

    def place(self, pods: Iterable[Pod], within: Mask | None = None) -> list[Decision]:
        """Decides each pod, in the order given, except that alike pods follow the first of their kind."""
        decisions: list[Decision] = []
        for group in self.grouped(pods):
            # The pods placed meanwhile may read more of its labels.
            for alike in self.grouped(group) if decisions else [group]:
                for run in self._by_age(alike):
                    decisions += self._use_slots(run, within)
        return decisions

    def expect(self, pods: Sequence[Pod]) -> None:
        """Tells the scores of a whole batch, which may then be placed in parts."""
        for shape in {pod.shape.scheduler: pod.shape for pod in pods}.values():
            for score in profile_of(self.snapshot, shape).scoring.overriding:
                score.expect(self.snapshot, pods)

    def grouped(self, pods: Iterable[Pod]) -> list[list[Pod]]:
        groups: dict[str, list[Pod]] = {}
        for pod in pods:
            groups.setdefault(self.group_of(pod), []).append(pod)
        return list(groups.values())

    def group_of(self, pod: Pod) -> str:
        """The same for pods that are sure to get the same verdict on the snapshot as it is."""
        snapshot = self.snapshot
        if snapshot.nominations and nomination_id(pod.uid) in snapshot.nominations:
            return pod.uid
        return snapshot.view(Likeness).name_of(pod)

    def headroom(self, pod: Pod) -> int | Refusal:
        """At most how many such pods could be placed now, or why none can."""
        if booked := slots_left(self.snapshot, pod):
            return booked
        confined = confinement_of(self.snapshot, pod)
        verdict = filter_nodes(self.snapshot, pod, confined.nodes if confined else None)
        if not verdict.feasible.any():
            found = self._headroom_when_full(pod, verdict)
            return confined.explain(found) if confined and isinstance(found, Refusal) else found
        return int(copies_fitting(self.snapshot, pod)[verdict.feasible].sum())

    def _by_age(self, alike: list[Pod]) -> list[list[Pod]]:
        """Alike pods differ in one thing: which VMs' growth they are ahead of."""
        if not self.snapshot.nominations:
            return [alike]
        growth_behind = self.snapshot.view(Nominees).growth_behind
        seconds = [list(run) for _, run in groupby(alike, lambda pod: pod.created)]
        return [list(chain(*runs)) for _, runs in groupby(seconds, lambda run: len(growth_behind(run[0])))]

    def _use_slots(self, pods: Sequence[Pod], within: Mask | None) -> Iterator[Decision]:
        """Consumers take their slots. Those left without one are ordinary pods."""
        snapshot, used = self.snapshot, 0
        most = len(pods) if pods[0].shape.ticket and within is None else 0
        for slot in slots_for(snapshot, pods[0], most, self.seed):
            pod, used = pods[used], used + 1
            row = snapshot.nodes.row_of[slot.node]
            hold, coupled = self._reserve(pod, row, coupling_rules(snapshot, pod), slot.takes, in_slot=True)
            yield pod, Placement(hold._replace(slot=slot.id), coupled)
        if used == len(pods):
            return
        if not (confined := confinement_of(snapshot, pods[0])):
            yield from self._place_alike(pods[used:], within)
            return
        nodes = confined.nodes if within is None else confined.nodes & within
        for pod, decision in self._place_alike(pods[used:], nodes):
            yield pod, confined.explain(decision) if isinstance(decision, Refusal) else decision

    def _place_alike(self, pods: Sequence[Pod], within: Mask | None) -> Iterator[Decision]:
        snapshot, first = self.snapshot, pods[0]
        ranking = Ranking(snapshot, first, self.seed, self.packing)
        placed = 0
        while placed < len(pods):
            verdict = filter_nodes(snapshot, first, within)
            if not verdict.feasible.any():
                yield from self._refuse(pods[placed:], verdict)
                return
            coupling = coupling_rules(snapshot, first)
            rows = (
                self._coupled_rows(ranking, first, verdict.feasible, within)
                if coupling
                else ranking.best_rows(verdict.feasible)
            )
            for row in islice(rows, len(pods) - placed):
                preferred = ranking.preferred_takes(row) if coupling else NOTHING
                yield pods[placed], self._reserve(pods[placed], row, coupling, preferred)
                placed += 1

    def _coupled_rows(self, ranking: Ranking, pod: Pod, feasible: Mask, within: Mask | None) -> Iterator[int]:
        """Like `Ranking.best_rows`, for pods of which each may close or open nodes for the next."""
        yield next(ranking.best_rows(feasible))
        if self.snapshot.nominations:
            return
        room = copies_fitting(self.snapshot, pod)
        refilter, with_room = refiltering(self.snapshot, pod, within), room > 0
        while np.count_nonzero(feasible := refilter(with_room)):
            row = next(ranking.best_rows(feasible))
            room[row] -= 1
            with_room[row] = room[row] > 0
            yield row

    def _headroom_when_full(self, pod: Pod, verdict: Verdict) -> int | Refusal:
        """The headroom of a pod that fits nowhere."""
        return refusal_of(self.snapshot, verdict)

    def _refuse(self, pods: Sequence[Pod], verdict: Verdict) -> Iterator[Decision]:
        refusal = refusal_of(self.snapshot, verdict)
        return ((pod, refusal) for pod in pods)

    def _reserve(
        self,
        pod: Pod,
        row: int,
        coupling: Sequence[Rule],
        preferred: Mapping[str, Any],
        *,
        in_slot: bool = False,
    ) -> Placement:
        check_time()
        snapshot = self.snapshot
        hold = hold_for(pod, snapshot.nodes.names[row], HoldState.BINDING)
        if coupled := bool(coupling):
            takes = reserved(snapshot, pod, row, coupling, preferred, in_slot=in_slot)
            hold = hold._replace(takes=takes) if takes else hold
        if snapshot.nominations:
            snapshot.drop_hold(nomination_id(pod.uid))
            # Room kept for a nominee is outside the totals, which are all that a commit checks.
            coupled = coupled or row in snapshot.nominations_at
        snapshot.put_hold(hold)
        return Placement(hold, coupled)
