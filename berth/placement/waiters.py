"""Finds the parked groups that the latest changes could help, as arrays over all of them.

A group is *hopeful* if one of its cures has come since it was refused, and some node that the change bears
on now has the resources that it needs. Only hopeful groups are reviewed, so a release costs next to nothing
for those that it cannot help. kube-scheduler's queueing hints do the same job.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from berth.model.base import Slim
from berth.model.cures import BOUND, RELEASED
from berth.model.kinds import NODES, WAITERS, Kind
from berth.model.pod import Pod
from berth.model.shape import shape_of
from berth.model.waiter import LAST, Waiter, Wants
from berth.placement.arrays import Counts, Mask
from berth.placement.bookings.booked import Booked
from berth.placement.nominees import Nominees
from berth.placement.preemption.search import Tiers
from berth.placement.snapshot import Snapshot, View

_MOST_NEEDS = 5  # for each group; leaving others out only makes it hopeful more often
_CELLS_AT_ONCE = 200_000
_ON_ONE_NODE = frozenset({RELEASED, NODES.name})


class Waiters(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._sorts: dict[tuple[object, ...], _Sort] = {}
        """By all that the groups want but their needs."""
        for key, waiter in snapshot.objects(WAITERS).items():
            self.object_changed(WAITERS, key, None, waiter)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if isinstance(old, Waiter):
            sort = self._sorts[terms := _terms(old)]
            sort.remove(key)
            if not sort.keys:
                del self._sorts[terms]
        if isinstance(new, Waiter):
            if (terms := _terms(new)) not in self._sorts:
                self._sorts[terms] = _Sort(self.snapshot, new.wants)
            self._sorts[terms].add(key, new)

    def hopeful(self, most: int, before: str = LAST) -> list[str]:
        """The keys of the first of those that rank before the given one, in the order of the line."""
        found = [each for sort in self._sorts.values() for each in islice(sort.hopeful(before), most)]
        return [key for key, _ in sorted(found, key=lambda each: each[1].rank)[:most]]

    def dismiss(self, key: str) -> None:
        """The group has been reviewed at this position, and the ledger's record of that is on its way."""
        self._sorts[_terms(self.snapshot.objects(WAITERS)[key])].dismiss(key)


def _terms(waiter: Waiter) -> tuple[object, ...]:
    wants = waiter.wants
    return wants.priority, wants.cures, wants.preempts, wants.outranks_kept_room, wants.is_local


class _Sort:
    """The groups that differ only in their needs, one to a row."""

    def __init__(self, snapshot: Snapshot, wants: Wants) -> None:
        self.keys: list[str] = []
        self._snapshot, self._wants = snapshot, wants
        self._row_of: dict[str, int] = {}
        self._nominated: dict[str, str] = {}
        self._code_of: dict[str, int] = {"": 0}
        # For each group: the position up to which it is known not to fit, then its needs' codes and amounts.
        self._table: Counts = np.zeros((1, 1 + 2 * _MOST_NEEDS), dtype=np.int64)

    def add(self, key: str, waiter: Waiter) -> None:
        row = self._row_of[key] = len(self.keys)
        self.keys.append(key)
        if waiter.wants.node:
            self._nominated[key] = waiter.wants.node
        if row == len(self._table):
            self._table = np.concatenate([self._table, np.zeros_like(self._table)])
        if len(self._code_of) > 2 * _MOST_NEEDS * len(self._table):  # mostly those of departed groups
            self._code_of = {"": 0}
            for other, each in enumerate(self.keys[:-1]):
                self._write_needs(other, self._snapshot.objects(WAITERS)[each])
        self._table[row, 0] = waiter.position
        self._write_needs(row, waiter)

    def remove(self, key: str) -> None:
        row, last = self._row_of.pop(key), self.keys.pop()
        self._nominated.pop(key, None)
        if last != key:
            self.keys[row], self._row_of[last], self._table[row] = last, row, self._table[len(self.keys)]

    def dismiss(self, key: str) -> None:
        self._table[self._row_of[key], 0] = self._snapshot.position

    def hopeful(self, before: str) -> Iterator[tuple[str, Waiter]]:
        """In order. It dismisses the others as it passes them."""
        snapshot, table = self._snapshot, self._table[: len(self.keys)]
        checked, codes, amounts = table[:, 0], table[:, 1 : 1 + _MOST_NEEDS], table[:, 1 + _MOST_NEEDS :]
        rows, changed_at = self._changed_nodes(int(checked.min()))
        if not len(rows):
            return
        room, has_news = self._room(rows), self._with_own_node_changed(rows, changed_at)
        may_fit: Mask = (checked < changed_at.max()) & (room.max(axis=1)[codes] >= amounts).all(axis=1)
        may_fit |= has_news
        checked[~may_fit] = snapshot.position

        waiters = snapshot.objects(WAITERS)
        line = sorted((waiters[self.keys[at]].rank, at) for at in np.flatnonzero(may_fit).tolist())
        groups = [at for rank, at in line if rank < before]
        step = max(_CELLS_AT_ONCE // (len(rows) * _MOST_NEEDS), 1)
        for start in range(0, len(groups), step):
            part = np.array(groups[start : start + step])
            fits = (room[codes[part]] >= amounts[part, :, None]).all(axis=1)
            is_hopeful = (fits & (checked[part, None] < changed_at)).any(axis=1) | has_news[part]
            checked[part[~is_hopeful]] = snapshot.position
            yield from ((self.keys[at], waiters[self.keys[at]]) for at in part[is_hopeful].tolist())

    def _with_own_node_changed(self, rows: Counts, changed_at: Counts) -> Mask:
        found, nodes = np.zeros(len(self.keys), dtype=bool), self._snapshot.nodes
        if self._nominated:
            by_row = np.zeros(nodes.size, dtype=np.int64)
            by_row[rows] = changed_at
            for key, node in self._nominated.items():
                at, row = self._row_of[key], nodes.row_of.get(node)
                found[at] = (changed_at.max() if row is None else by_row[row]) > self._table[at, 0]
        return found

    def _write_needs(self, row: int, waiter: Waiter) -> None:
        # Extended resources come first, since they are the ones that run out.
        needs = sorted(waiter.wants.needs.items(), key=lambda each: "/" not in each[0])[:_MOST_NEEDS]
        self._table[row, 1:] = 0
        for column, (resource, amount) in enumerate(needs, 1):
            self._table[row, column] = self._code_of.setdefault(resource, len(self._code_of))
            self._table[row, column + _MOST_NEEDS] = amount

    def _changed_nodes(self, since: int) -> tuple[Counts, Counts]:
        """The rows on which a cure has come since then, and the position of the last for each."""
        recent, nodes, wants = self._snapshot.recent, self._snapshot.nodes, self._wants
        far_reaching = set(wants.cures) - _ON_ONE_NODE if wants.is_local else wants.cures
        everywhere = max(recent.known_since, *(recent.cured_at.get(cure, 0) for cure in far_reaching), 0)
        changed_at = np.full(nodes.size, everywhere)
        for name, position in recent.freed_since(max(since, everywhere)) if wants.is_local else ():
            if name in nodes.row_of:
                changed_at[nodes.row_of[name]] = position
        rows = np.flatnonzero(nodes.present & (changed_at > since))
        return rows, changed_at[rows]

    def _room(self, rows: Counts) -> Counts:
        """The most that such a group could have of each resource, by its code, on each of these rows."""
        snapshot, wants = self._snapshot, self._wants
        free = {
            name: snapshot.nodes.free(name)
            for name in (*snapshot.nodes.allocatable, *snapshot.nodes.device_classes)
            if name in self._code_of
        }
        if snapshot.nominations:
            shape = shape_of({"namespace": "-", "priority": wants.priority + wants.outranks_kept_room})
            snapshot.view(Nominees).deduct(free, Pod(shape, "", "", created=1))  # as old as any
        for tier in snapshot.view(Tiers).below(wants.priority) if wants.preempts else ():
            for name, column in free.items():
                column += tier.used[name]
        for name, column in free.items() if snapshot.settings.preempt_bookings else ():
            column += snapshot.view(Booked).totals[name]
        # A pod that is being bound is soon a possible victim. The review has the group wait for that.
        if wants.preempts and BOUND not in wants.cures:
            for hold in snapshot.view(Tiers).being_bound_below(wants.priority):
                for name in free.keys() & hold.amounts.keys():
                    free[name][snapshot.nodes.row_of[hold.node]] += hold.amounts[name]
        room = np.zeros((len(self._code_of), len(rows)), dtype=np.int64)
        for name, column in free.items():
            room[self._code_of[name]] = column[rows]
        return room
