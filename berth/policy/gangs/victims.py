"""Finds the pods to evict so that a gang's whole minimum fits, in free and preempted room together.

1. Arrays put the nodes in order, and rule out a gang that no evictions could help.
2. The pods of lower priority on the first nodes are put in steps, the cheapest first.
3. Bisection finds the fewest steps after which the gang's usual search succeeds.
4. With the members on the nodes of that plan, each pod that leaves them room is spared.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from berth.model.hold import Hold
from berth.model.pod import Pod
from berth.model.quantity import total
from berth.placement.bookings.arrivals import ready_nodes
from berth.placement.evictions import Evictions, kept_takes, stocks_for
from berth.placement.gangs.gang import Gang, membership_of
from berth.placement.nominees import Nominees
from berth.placement.placer import Placement, Placer
from berth.placement.preemption.budgets import Budgets
from berth.placement.preemption.prospects import Prospects, Step, prospects_for
from berth.placement.preemption.search import (
    MOST_CANDIDATES,
    Tiers,
    is_evictable,
    is_undeletable,
    victim_gangs,
    with_whole_gangs,
)
from berth.placement.preemption.sparing import Room, choose_victims
from berth.placement.preemption.victim_gangs import VictimGangs
from berth.placement.profile import rules_for
from berth.placement.time_limit import paced
from berth.policy.gangs.ask import ask_for
from berth.policy.gangs.planning import Shortfall, plan, ready

_WIDENING = 8
_MOST_BISECTIONS = 4
_MOST_PODS_BISECTED = 512
"""Each bisection plans the gang several times, so a large gang gets fewer."""


class Choice(NamedTuple):
    placements: Sequence[Placement]
    """As they would be once the victims are gone."""
    takes: Mapping[str, Mapping[str, Any]]
    """What each member's nomination keeps beside amounts."""
    victims: set[str]
    violations: int = 0


class VictimSearch:
    """It leaves the snapshot as it was."""

    def __init__(self, placer: Placer, gang: Gang, shortfall: Shortfall, preemptor: Pod) -> None:
        # With no seed, so that a review and the gang's owner choose alike.
        self._snapshot, self._placer = placer.snapshot, Placer(placer.snapshot)
        self._gang, self._shortfall, self._preemptor = gang, shortfall, preemptor
        self._pods = {pod.uid: pod for pod in ready(gang)}
        self._stocks = stocks_for(self._snapshot, {pod.shape.key: pod for pod in ready(gang)}.values())

    def on_nodes(self, nodes: Mapping[str, str], victims: Collection[str]) -> Choice | None:
        """If the minimum fits without these victims, each member on the node given for its UID."""
        pods = [self._pods[uid] for uid in nodes if uid in self._pods]
        if self._gang.min_resources or self._gang.missing.less(map(membership_of, pods)).size:
            return None
        with self._without(victims):
            placements: list[Placement] = []
            for node, there in paced(_by_node(pods, nodes).items()):
                if not (placed := self._place(there, node)):
                    return None
                placements += placed
            return self._choice(placements, victims)

    def best(self, awaited: Collection[str]) -> Choice | None:
        """The `awaited` were chosen before, and cost nothing. More nodes are tried while a budget breaks."""
        snapshot, priority, prospects = self._snapshot, self._preemptor.shape.priority, Prospects()
        if snapshot.view(Tiers).below(priority):
            request, sets, _ = ask_for(snapshot, self._gang, self._pods.values())
            prospects = prospects_for(snapshot, request, sets, self._shortfall.miss, priority)
        if not (prospects.rows or awaited):
            return None
        best, most = None, max(MOST_CANDIDATES, 2 * self._gang.missing.size)
        while True:
            found = self._among(prospects._replace(rows=prospects.rows[:most]), awaited)
            if found and (best is None or found.violations < best.violations):
                best = found
            if (best and not best.violations) or most >= len(prospects.rows):
                return best
            most *= _WIDENING

    def _among(self, prospects: Prospects, awaited: Collection[str]) -> Choice | None:
        snapshot, already_chosen = self._snapshot, {*self._snapshot.view(Nominees).victims, *awaited}
        lower = [
            hold
            for row in paced(prospects.rows)
            for hold in snapshot.holds_at.get(row, {}).values()
            if is_evictable(hold, self._preemptor.shape.priority) and not is_undeletable(snapshot, hold)
        ]
        leaving = {hold.id: hold for hold in lower if hold.pod.terminating or hold.id in already_chosen}
        gangs = victim_gangs(snapshot, self._preemptor, already_chosen)
        budgets = Budgets(snapshot, already_chosen)
        steps = prospects.steps([hold for hold in lower if hold.id not in leaving], gangs, budgets)
        gone = {*leaving, *awaited}
        if (holds := self._fewest(steps, gone)) is None or not (first := self._planned(gone | holds.keys())):
            return None
        nodes = {each.hold.id: each.hold.node for each in first.placements}
        used = set(nodes.values())
        named = {*awaited, *(uid for uid, hold in leaving.items() if hold.node in used)}
        fewer = self._spared(
            first, [hold for hold in holds.values() if hold.node in used], gone, gangs, budgets
        )
        # A rule that looks past the node, such as anti-affinity in a zone, may need some that were spared.
        victims = gone | fewer.keys()
        if not (found := self.on_nodes(nodes, victims) or self._planned(victims)):
            found, fewer = first, holds
        violations = len(budgets.broken_by(hold for hold in fewer.values() if not hold.kept))
        victims = set(with_whole_gangs(snapshot, self._preemptor, named | fewer.keys()))
        return found._replace(victims=victims, violations=violations)

    def _fewest(self, steps: list[Step], gone: set[str]) -> dict[str, Hold] | None:
        """The last of the shortest run of steps that will do is needed. The rest are bisected again."""
        needed: list[Step] = []

        def will_do(count: int) -> bool:
            return self._planned(gone | _holds_of(needed + steps[:count]).keys()) is not None

        if not will_do(len(steps)):
            return None
        for _ in range(min(1 + _MOST_PODS_BISECTED // len(self._pods), _MOST_BISECTIONS)):
            if not (count := bisect_left(range(len(steps)), True, key=will_do)):
                return _holds_of(needed)
            needed, steps = [*needed, steps[count - 1]], steps[: count - 1]
        return _holds_of(needed + steps)

    def _spared(
        self, choice: Choice, holds: list[Hold], gone: set[str], gangs: VictimGangs, budgets: Budgets
    ) -> dict[str, Hold]:
        """The victims that are left once each of the pods that leaves the members room is put back."""
        snapshot = self._snapshot
        nodes = {each.hold.id: each.hold.node for each in choice.placements if not each.hold.slot}
        members = _by_node([self._pods[uid] for uid in nodes], nodes)
        holds = [hold for hold in holds if hold.node in members]
        affecting = {hold.id for hold in paced(holds) if self._affects(hold, members[hold.node])}

        def fits_on(node: str) -> bool:
            with snapshot.what_if():
                return bool(self._place(members[node], node))

        with self._without(gone | {hold.id for hold in holds}) as evictions:
            found = choose_victims(
                Room(self._spare(members), affecting, evictions, fits_on), holds, gangs, budgets
            )
        return {hold.id: hold for hold in (found.holds if found else ())}

    def _spare(self, members: Mapping[str, Sequence[Pod]]) -> dict[str, dict[str, int]]:
        """What each of their nodes would have left, of what they request."""
        nodes = self._snapshot.nodes
        wanted = {node: total(pod.shape.requests for pod in pods) for node, pods in members.items()}
        room = {name: nodes.free(name) for name in {name for each in wanted.values() for name in each}}
        self._snapshot.view(Nominees).deduct(room, self._preemptor)
        return {
            node: {
                name: int(room[name][nodes.row_of[node]]) - amount
                for name, amount in amounts.items()
                if amount
            }
            for node, amounts in paced(wanted.items())
        }

    def _affects(self, hold: Hold, pods: Iterable[Pod]) -> bool:
        snapshot, other = self._snapshot, hold.pod.shape
        return any(
            rule.affected_by(snapshot, pod, other) for pod in pods for rule in rules_for(snapshot, pod.shape)
        )

    def _planned(self, victims: Collection[str]) -> Choice | None:
        with self._without(victims):
            found = plan(self._placer, self._gang)
            return None if isinstance(found, Shortfall) else self._choice(found.placements, victims)

    def _place(self, pods: Sequence[Pod], node: str) -> list[Placement]:
        """Empty unless all of them fit there."""
        snapshot = self._snapshot
        decisions = self._placer.place(pods, snapshot.nodes.named([node]) & ready_nodes(snapshot))
        placements = [each for _, each in decisions if isinstance(each, Placement)]
        return placements if len(placements) == len(pods) else []

    def _choice(self, placements: Sequence[Placement], victims: Collection[str]) -> Choice:
        holds = paced([each.hold for each in placements])
        takes = {hold.id: kept_takes(self._snapshot, hold) if hold.takes else {} for hold in holds}
        return Choice(placements, takes, set(victims))

    @contextmanager
    def _without(self, victims: Iterable[str]) -> Iterator[Evictions]:
        with self._snapshot.what_if():
            evictions = Evictions(self._snapshot, self._stocks)
            evictions.evict(victims)
            yield evictions


def _by_node(pods: Iterable[Pod], nodes: Mapping[str, str]) -> dict[str, list[Pod]]:
    found: dict[str, list[Pod]] = {}
    for pod in pods:
        found.setdefault(nodes[pod.uid], []).append(pod)
    return found


def _holds_of(steps: Iterable[Step]) -> dict[str, Hold]:
    return {hold.id: hold for step in steps for hold in step.holds}
