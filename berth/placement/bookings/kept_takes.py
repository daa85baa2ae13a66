"""Chooses what is kept for a starving request beside amounts, such as devices: those nearest to free."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from berth.model.hold import Hold, HoldState
from berth.model.pod import Pod
from berth.placement.arrays import Counts, Mask, Scores
from berth.placement.bookings.consumers import bare
from berth.placement.evictions import Evictions, kept_takes, stock_rules, stocks_for
from berth.placement.filtering import filter_nodes, reserved
from berth.placement.rule import Rule
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_MOST_TRIES = 32

Nearest = Callable[[Scores, Scores], Counts | None]
"""Gives a row for each pod of a set, from how many each node has enough for: now, and at most."""


class KeptTakes:
    """Each choice enters the snapshot, so use it inside `what_if`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._chosen: dict[str, tuple[int, dict[str, Any]]] = {}
        """By the id of the hold that has them meanwhile."""
        self._used_up: dict[Hashable, Mask] = {}
        self._cleared: set[str] = set()

    def __len__(self) -> int:
        return len(self._chosen)

    def by_row(self) -> dict[int, dict[str, Any]]:
        joined: dict[int, dict[str, Any]] = {}
        for row, takes in self._chosen.values():
            for key, entries in takes.items():
                joined.setdefault(row, {}).setdefault(key, []).extend(entries)
        return joined

    def choose(self, pod: Pod, nearest: Nearest) -> Counts | None:
        """The rows for a set of such pods. A node that has less than was estimated has them chosen again."""
        snapshot, rules, start = self._snapshot, stock_rules(self._snapshot, pod), len(self)
        free = most = np.full(snapshot.nodes.size, np.inf)
        if not rules:
            return nearest(free, most)
        stocks = stocks_for(snapshot, [pod])
        for stock in (each for each in stocks if each.key not in self._cleared):
            Evictions(snapshot, [stock]).evict(stock.departed(snapshot))  # theirs is as good as free
            self._cleared.add(stock.key)
        supplies = [stock.supply(snapshot, pod) for stock in stocks]
        used_up = self._used_up.setdefault(tuple(each.sort for each in supplies), np.zeros(len(most), bool))
        free = np.minimum.reduce([each.free for each in supplies])
        most = np.where(used_up, 0, np.minimum.reduce([each.most for each in supplies]))
        for _ in range(_MOST_TRIES):
            if (rows := nearest(free, most)) is None:
                break
            for row, copies in zip(*np.unique(rows, return_counts=True), strict=True):
                got = next((at for at in range(copies) if not self._choose_on(pod, rules, int(row))), copies)
                if got < copies:
                    most[row], used_up[row] = got, not got
            if len(self) - start == len(rows):
                return rows
            self._drop_after(start)
        return None

    def undo(self, length: int) -> None:
        """Takes back all but the first `length` choices."""
        self._drop_after(length)
        self._used_up.clear()

    def _drop_after(self, length: int) -> None:
        while len(self) > length:
            self._snapshot.drop_hold(self._chosen.popitem()[0])

    def _choose_on(self, pod: Pod, rules: Sequence[Rule], row: int) -> bool:
        snapshot, stocks = self._snapshot, stocks_for(self._snapshot, [pod])
        preferred = {key: each for stock in stocks for key, each in stock.least_used(snapshot, row).items()}
        others = [
            hold.id
            for hold in paced(snapshot.holds_at.get(row, {}).values())
            if hold.id not in self._chosen
            and (hold.takes or any(rule.affected_by(snapshot, pod, hold.pod.shape) for rule in rules))
        ]
        with snapshot.what_if():
            Evictions(snapshot, stocks).evict(others)
            if not filter_nodes(snapshot, pod, snapshot.nodes.only(row), rules).feasible[row]:
                return False
            takes = reserved(snapshot, pod, row, rules, preferred)
            hold = Hold(f"{pod.uid}.{len(self)}", snapshot.nodes.names[row], HoldState.SLOT, {}, pod, takes)
            self._chosen[hold.id] = row, kept_takes(snapshot, hold)
        snapshot.put_hold(hold._replace(pod=pod._replace(shape=bare(pod.shape))))
        return True
