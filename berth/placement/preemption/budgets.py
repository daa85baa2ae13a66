"""Which evictions would break a PodDisruptionBudget."""

from collections.abc import Iterable
from heapq import nsmallest

from berth.model.base import Slim
from berth.model.budget import Budget
from berth.model.hold import Hold
from berth.model.kinds import BUDGETS, Kind
from berth.model.limits import MOST_BUDGETS
from berth.model.pod import Pod
from berth.placement.peers.query import QueryIndex, Scope, query_for
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import paced


class _Selectors(View):
    """The budgets' keys, by the pods that they select."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.index = QueryIndex[str]()
        for key, budget in snapshot.objects(BUDGETS).items():
            self.object_changed(BUDGETS, key, None, budget)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        # Upstream's preemption ignores an empty selector.
        if isinstance(old, Budget) and old.selector.match_expressions:
            self.index.remove(key)
        if isinstance(new, Budget) and new.selector.match_expressions:
            self.index.add(key, query_for([Scope((new.namespace,))], [new.selector]))


class Budgets:
    def __init__(self, snapshot: Snapshot, victims: Iterable[str]) -> None:
        """Earlier `victims` that still run are charged first: no budget's status reflects them yet."""
        self._snapshot, self._budgets = snapshot, snapshot.objects(BUDGETS)
        self._matches: dict[str, list[tuple[str, Budget]]] = {}
        self._spent: dict[str, int] = {}
        if self._budgets:
            for uid in paced(victims):
                if (hold := snapshot.holds.get(uid)) and not hold.pod.terminating:
                    self._spend(hold.pod, self._spent)

    def broken_by(self, holds: Iterable[Hold]) -> set[str]:
        """The ids of those that exceed a budget, if all are evicted in this order."""
        if not self._budgets:
            return set()
        spent = dict(self._spent)
        return {hold.id for hold in paced(holds) if not self._spend(hold.pod, spent)}

    def _spend(self, pod: Pod, spent: dict[str, int]) -> bool:
        is_within = True
        for key, budget in self._covering(pod):
            if pod.name not in budget.disrupted:
                spent[key] = spent.get(key, 0) + 1
                is_within &= spent[key] <= budget.allowed
        return is_within

    def _covering(self, pod: Pod) -> list[tuple[str, Budget]]:
        shape = pod.shape
        if shape.key not in self._matches:
            keys = self._snapshot.view(_Selectors).index.matching(shape, {}) if shape.labels else ()
            tightest = nsmallest(MOST_BUDGETS, keys, key=lambda key: (self._budgets[key].allowed, key))
            self._matches[shape.key] = [(key, self._budgets[key]) for key in tightest]
        return self._matches[shape.key]
