"""Chooses victims as kube-scheduler does: all pods are taken away, and each that leaves room is put back.

A gang that cannot keep its minimum goes whole. So the members that their gangs need are put back first, and
of those the gangs that free the least. Then one gang that is enough goes in place of several that are not.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf
from typing import NamedTuple

from berth.model.hold import Hold
from berth.placement.evictions import Evictions
from berth.placement.preemption.budgets import Budgets
from berth.placement.preemption.victim_gangs import VictimGang, VictimGangs
from berth.placement.time_limit import paced


def importance(hold: Hold) -> tuple[int, float, str]:
    """Sorts the pod that most deserves to stay first. One that has not started counts as the newest."""
    return -hold.pod.shape.priority, hold.pod.started or inf, hold.id


class Room:
    """A preemptor's nodes, with the pods that it may evict taken away."""

    def __init__(
        self,
        spare: Mapping[str, dict[str, int]],
        affecting: Collection[str],
        evictions: Evictions,
        fits_on: Callable[[str], bool],
    ) -> None:
        """`spare` is what each node has left beside the preemptor. `affecting` pods matter beyond that."""
        self._spare, self._affecting, self._evictions, self._fits_on = spare, affecting, evictions, fits_on

    def put_back(self, hold: Hold) -> bool:
        """Unless the preemptor would no longer fit."""
        spare = self._spare[hold.node]
        if any(hold.amounts.get(resource, 0) > left for resource, left in spare.items()):
            return False
        if hold.id in self._affecting:
            self._evictions.restore([hold.id])
            if not self._fits_on(hold.node):
                self._evictions.evict([hold.id])
                return False
        for resource in spare:
            spare[resource] -= hold.amounts.get(resource, 0)
        return True

    def take_away(self, hold: Hold) -> None:
        if hold.id in self._affecting:
            self._evictions.evict([hold.id])
        for resource in (spare := self._spare[hold.node]):
            spare[resource] += hold.amounts.get(resource, 0)

    def bulks(self, holds: Sequence[Hold]) -> dict[str, float]:
        """How much each would free, in parts of what they all hold of the resources that are short."""
        held = Counter[tuple[str, str]]()
        for hold in paced(holds):
            held.update({(hold.node, name): amount for name, amount in hold.amounts.items()})
        short = {
            (node, name) for (node, name), sum_ in held.items() if sum_ > self._spare[node].get(name, inf)
        }
        return {
            hold.id: (hold.id in self._affecting)
            + sum(
                each / held[hold.node, name]
                for name, each in hold.amounts.items()
                if (hold.node, name) in short
            )
            for hold in paced(holds)
        }


class Victims(NamedTuple):
    holds: list[Hold]
    """With the kept slots that must go, and the members elsewhere of the gangs that go whole."""
    violations: int
    whole_gangs: int


def choose_victims(room: Room, holds: Sequence[Hold], gangs: VictimGangs, budgets: Budgets) -> Victims | None:
    """Of the pods that were taken away. None if a gang would have to go whole, and may not."""
    holds = sorted(holds, key=importance)
    protected = budgets.broken_by([hold for hold in holds if not hold.kept])
    order = _sparing_order(room, holds, gangs, budgets, protected)
    victims, spared = dict[str, Hold](), dict[str, Hold]()
    lost, whole = dict[VictimGang, list[Hold]](), dict[str, Hold]()
    whole_gangs = 0
    for hold in paced(order):
        if hold.id in whole:
            continue
        if room.put_back(hold):
            spared[hold.id] = hold
            continue
        victims[hold.id] = hold
        if not (gang := gangs.of(hold)):
            continue
        lost.setdefault(gang, []).append(hold)
        if not gang.can_lose(lost[gang]):
            if not gang.may_go_whole:
                return None
            whole, whole_gangs = whole | gang.members, whole_gangs + 1
            for uid in spared.keys() & gang.members.keys():
                room.take_away(spared.pop(uid))
    if not whole:
        return Victims(list(victims.values()), len(protected & victims.keys()), 0)
    # The rest of those gangs has made room for some that had none.
    chosen = [hold for hold in paced(victims.values()) if hold.id not in whole and not room.put_back(hold)]
    chosen += whole.values()
    return Victims(chosen, len(budgets.broken_by(hold for hold in chosen if not hold.kept)), whole_gangs)


def _sparing_order(
    room: Room, holds: Sequence[Hold], gangs: VictimGangs, budgets: Budgets, protected: set[str]
) -> list[Hold]:
    keys: dict[str, tuple[float, ...]] = {
        hold.id: (1 + hold.kept, hold.id not in protected, -hold.pod.shape.priority, 1) for hold in holds
    }
    groups = gangs.grouped(holds)
    bulks = room.bulks(holds) if groups else {}
    for number, (gang, here) in enumerate(paced(groups.items())):
        surplus = gang.surplus_among(
            sorted(here, key=lambda hold: (bulks[hold.id], importance(hold)), reverse=True)
        )
        needed = {hold.id for hold in here} - {hold.id for hold in surplus}
        members = gang.members.values()
        priority, bulk = (
            max(hold.pod.shape.priority for hold in members),
            sum(bulks[each.id] for each in here),
        )
        key = gang.may_go_whole, not budgets.broken_by(members), -priority, 0, bulk, -len(members), number
        keys |= dict.fromkeys(needed, key)
    return sorted(holds, key=lambda hold: keys[hold.id])
