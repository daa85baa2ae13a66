"""Which evictions would break a PodDisruptionBudget."""

from collections import defaultdict
from collections.abc import Iterable

from berth.model.budget import Budget
from berth.model.hold import Hold
from berth.model.kinds import BUDGETS
from berth.model.pod import Pod
from berth.placement.snapshot import Snapshot


class Budgets:
    def __init__(self, snapshot: Snapshot, doomed: Iterable[str]) -> None:
        """The `doomed` pods that still run are charged first: no budget's status reflects them yet."""
        self._by_namespace: dict[str, dict[str, Budget]] = defaultdict(dict)
        self._matches: dict[str, list[tuple[str, Budget]]] = {}
        self._spent: dict[str, int] = {}
        for key, budget in snapshot.objects(BUDGETS).items():
            if budget.selector.match_expressions:  # upstream's preemption ignores an empty selector
                self._by_namespace[budget.namespace][key] = budget
        if self._by_namespace:
            for uid in doomed:
                if (hold := snapshot.holds.get(uid)) and not hold.pod.terminating:
                    self._spend(hold.pod, self._spent)

    def broken_by(self, holds: Iterable[Hold]) -> set[str]:
        """The ids of those that exceed a budget, if all are evicted in this order."""
        if not self._by_namespace:
            return set()
        spent = dict(self._spent)
        return {hold.id for hold in holds if not self._spend(hold.pod, spent)}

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
            nearby = self._by_namespace.get(shape.namespace, {}) if shape.labels else {}
            self._matches[shape.key] = [
                (key, budget) for key, budget in nearby.items() if budget.selector.matches(shape.labels)
            ]
        return self._matches[shape.key]
