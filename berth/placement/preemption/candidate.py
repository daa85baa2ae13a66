"""A node on which evictions would make room, and what they would cost."""

from math import inf
from typing import NamedTuple

from berth.model.hold import Hold

_LOWEST_PRIORITY = -(2**31)


class Candidate(NamedTuple):
    node: str
    victims: list[Hold]
    """The pods that would be evicted for this pod's sake."""
    leaving: list[Hold]
    """The pods that were chosen as victims before, and whose room it needs or may need."""
    violations: int

    @property
    def cost(self) -> tuple[float, ...]:
        """Upstream's order: broken budgets, top priority, sum of priorities, number, running time lost."""
        if not self.victims:
            return (0, -inf)
        priorities = [hold.pod.shape.priority for hold in self.victims]
        _, started, _ = min(map(importance, self.victims))
        total = sum(priority - _LOWEST_PRIORITY for priority in priorities)
        return self.violations, max(priorities), total, len(priorities), -started


def importance(hold: Hold) -> tuple[int, float, str]:
    """Sorts the pod that most deserves to stay first. One that has not started counts as the newest."""
    return -hold.pod.shape.priority, hold.pod.started or inf, hold.id
