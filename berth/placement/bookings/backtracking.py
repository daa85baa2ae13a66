"""Tries every way to place a few pods on a few nodes, after the greedy passes have failed."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from berth.model.cures import PLACED
from berth.model.requests.booking import PodSet
from berth.placement.arrays import Counts, Mask
from berth.placement.bookings.domains import Domains, Need, Needs, copies_on, group_of, narrowed, place
from berth.placement.filtering import coupling_rules
from berth.placement.placer import Placement, Placer
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time

MOST_PODS = 16
MOST_NODES = 32
"""That have room for any of the pods."""
MOST_STEPS = 2000

Choices = tuple[tuple[int, int], ...]
"""The set and the row of each pod that is placed."""


def backtrack(snapshot: Snapshot, sets: Sequence[PodSet], needs: Needs) -> list[Placement] | None:
    """Room for all, in an order of placing that the rules allow. None if there is none, or past a limit."""
    if sum(len(need.pods) for need in needs.values()) > MOST_PODS:
        return None
    return _Search(snapshot, sets, needs).run()


class _Search:
    def __init__(self, snapshot: Snapshot, sets: Sequence[PodSet], needs: Needs) -> None:
        self._snapshot, self._placer = snapshot, Placer(snapshot)
        self._sets, self._needs = sets, needs
        self._depends_on_order = any(
            PLACED in rule.cures for need in needs.values() for rule in coupling_rules(snapshot, need.pods[0])
        )
        self._tried: set[Choices] = set()
        self._steps = 0

    def run(self) -> list[Placement] | None:
        if (room := self._room(self._needs)) is None:
            return None
        usable = np.logical_or.reduce([copies > 0 for copies in room.values()])
        if np.count_nonzero(usable) > MOST_NODES:
            return None
        if not self._depends_on_order and not all(self._fits_node_by_node(each, room[each]) for each in room):
            return None
        return self._extend(narrowed(self._needs, usable), ())

    def _extend(self, needs: Needs, chosen: Choices) -> list[Placement] | None:
        if not needs:
            return []
        for index, row in self._next_choices(needs):
            check_time()
            if (state := tuple(sorted((*chosen, (index, row))))) in self._tried:
                continue
            if self._steps >= MOST_STEPS:
                return None
            self._steps += 1
            with self._snapshot.what_if():
                if placed := place(self._placer, Need(needs[index].pods[:1], self._snapshot.nodes.only(row))):
                    self._tried.add(state)
                    if (rest := self._extend(self._after(needs, index, row), state)) is not None:
                        return placed + rest
        return None

    def _next_choices(self, needs: Needs) -> Iterator[tuple[int, int]]:
        """Where the order does not matter, only the set with the least room to spare goes next."""
        room = self._room(needs) or {}
        by_spare = sorted(room, key=lambda index: (int(room[index].sum()) - len(needs[index].pods), index))
        names = self._snapshot.nodes.names
        for index in by_spare if self._depends_on_order else by_spare[:1]:
            for row in sorted(np.flatnonzero(room[index]).tolist(), key=names.__getitem__):
                yield index, row

    def _room(self, needs: Needs) -> dict[int, Counts] | None:
        """At most how many of each set every node takes. None if that cannot be enough."""
        nodes, room, asked = self._snapshot.nodes, {}, Counter[str]()
        for index, (pods, within) in needs.items():
            copies = np.minimum(copies_on(self._snapshot, pods[0], within), len(pods))
            if label := self._sets[index].topology:
                domains = Domains.of(nodes, label)
                copies *= domains.nodes_in(np.flatnonzero(domains.sums(copies) >= len(pods)))
            if copies.sum() < len(pods):
                return None
            room[index] = copies
            asked.update({name: amount * len(pods) for name, amount in pods[0].shape.requests.items()})
        usable: Mask = np.logical_or.reduce([copies > 0 for copies in room.values()])
        free = {name: sum(np.maximum(nodes.free(name)[usable], 0).tolist()) for name in asked}
        return room if all(free[name] >= asked[name] for name in asked) else None

    def _fits_node_by_node(self, index: int, copies: Counts) -> bool:
        """Settles at once the usual miss: ports or anti-affinity allow one pod a node, and nodes are few."""
        pods, found = self._needs[index].pods, 0
        for row in np.flatnonzero(copies).tolist():
            with self._snapshot.what_if():
                found += len(place(self._placer, Need(pods, self._snapshot.nodes.only(row))))
            if found >= len(pods):
                return True
        return False

    def _after(self, needs: Needs, index: int, row: int) -> Needs:
        """What is left once the set's next pod is on that row."""
        nodes, sets, left = self._snapshot.nodes, self._sets, dict(needs)
        left[index] = needs[index]._replace(pods=needs[index].pods[1:])
        if label := sets[index].topology:
            group = {each: left[each] for each in left if group_of(sets, each) == group_of(sets, index)}
            left |= narrowed(group, Domains.of(nodes, label).around(nodes.only(row)))
        return {each: need for each, need in left.items() if need.pods}
