"""What could be evicted, summed by priority. Only bound pods: never a slot or a pod being bound."""

from collections import Counter

from berth.model.hold import Hold, HoldState
from berth.placement.entanglement import HoldsByShape
from berth.placement.snapshot import Snapshot, View
from berth.placement.totals import Totals


class Tier:
    def __init__(self, rows: int) -> None:
        self.used = Totals(rows)
        self.holds = HoldsByShape()


class Tiers(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._tiers: dict[int, Tier] = {}
        self._being_bound = Counter[int]()

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        priority = hold.pod.shape.priority
        if hold.state is HoldState.BINDING:
            self._being_bound[priority] += sign
            if not self._being_bound[priority]:
                del self._being_bound[priority]
        elif hold.state is HoldState.BOUND:
            if priority not in self._tiers:
                self._tiers[priority] = Tier(self.snapshot.nodes.size)
            tier = self._tiers[priority]
            tier.used.add(row, hold.amounts, sign)
            tier.holds.add(hold, sign)
            if not tier.holds:
                del self._tiers[priority]

    def below(self, priority: int) -> list[Tier]:
        """Lowest first."""
        return [self._tiers[each] for each in sorted(self._tiers) if each < priority]

    def is_binding_below(self, priority: int) -> bool:
        return any(each < priority for each in self._being_bound)


def is_evictable(hold: Hold, priority: int) -> bool:
    return hold.state is HoldState.BOUND and hold.pod.shape.priority < priority
