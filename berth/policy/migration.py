"""Chooses VMs to move off nodes that are past their watermark.

It picks the fewest that cure a node, oldest first among equals, and only those that another node can take
without passing its own watermark. Moves under way count at both ends.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, combinations, islice

from berth.model.guest import RESOURCES
from berth.model.hold import Hold, HoldState
from berth.model.migration import Migration
from berth.model.quantity import Amounts, total
from berth.placement.guests import past_watermark, stay_below_watermark
from berth.placement.placer import Placement, Placer
from berth.placement.sizing import sized, vm_of
from berth.placement.snapshot import Snapshot
from berth.policy.accounting import buffer_of, counted_holds, role_of
from berth.settings import Settings

_MOST_SETS = 5000  # looked at for one node; past that, the choice is greedy
_MOST_TRIALS = 20


def plan_moves(
    snapshot: Snapshot, settings: Settings, migrations: Iterable[Migration], resting: Collection[str] = ()
) -> list[Hold]:
    """The runners whose VMs are to move now. `resting` VMs are left out, as their last move failed."""
    migrations = list(migrations)
    under_way = [each for each in migrations if not each.finished]
    allowed = settings.max_migrations - sum(each.ours for each in under_way)
    crowded = sorted(past_watermark(snapshot, settings), key=lambda found: -found[1]["cpu"])
    if allowed <= 0 or not crowded:
        return []
    planner = _Planner(snapshot, settings, {each.vm for each in under_way})
    busy = {each.vm for each in migrations if each.ours or not each.finished} | set(resting)
    moves: list[Hold] = []
    with snapshot.what_if():
        if under_way:
            planner.expect_targets()
        for row, excess in crowded:
            moves += planner.relieve(row, excess, busy)
            if len(moves) >= allowed:
                break
    return moves[:allowed]


class _Planner:
    def __init__(self, snapshot: Snapshot, settings: Settings, moving: set[str]) -> None:
        self.snapshot = snapshot
        self.settings = settings
        self.moving = moving

    def expect_targets(self) -> None:
        """Keeps room for each move whose target has none yet."""
        runners = [hold for hold in self.snapshot.holds.values() if _vm_key(hold) in self.moving]
        arrived = {_vm_key(hold) for hold in runners if role_of(hold) == "target"}
        for hold in runners:
            if _vm_key(hold) not in arrived:
                self._find_room(hold)

    def relieve(self, row: int, excess: Amounts, busy: set[str]) -> list[Hold]:
        holds = counted_holds(self.snapshot, self.settings, row)
        going = total(h.amounts if self._is_leaving(h) else buffer_of(self.snapshot, h) for h in holds)
        excess = _left(excess, [going])
        if not excess:
            return []
        candidates = [hold for hold in holds if self._may_move(hold, busy) and self._could_land([hold])]
        candidates.sort(key=lambda hold: (hold.pod.created, hold.pod.name))
        curing = (each for each in _smallest_first(candidates) if not _left(excess, _amounts(each)))
        for chosen in islice(curing, _MOST_TRIALS):
            if self._could_land(chosen):
                return [hold for hold in chosen if self._find_room(hold)]
        return list(self._greedily(candidates, excess))

    def _greedily(self, candidates: list[Hold], excess: Amounts) -> Iterator[Hold]:
        while excess and candidates:
            best = max(candidates, key=lambda hold: _relief(hold, excess))
            candidates.remove(best)
            if _relief(best, excess) and self._find_room(best):
                excess = _left(excess, [best.amounts])
                yield best

    def _is_leaving(self, hold: Hold) -> bool:
        is_asked = _vm_key(hold) in self.moving and role_of(hold) != "target"
        return is_asked or role_of(hold) == "source" or hold.pod.terminating

    def _may_move(self, hold: Hold, busy: set[str]) -> bool:
        vm = vm_of(self.snapshot, hold.pod)
        return (
            bool(vm and vm.movable and not vm.broken and vm.key not in busy)
            and hold.state is HoldState.BOUND
            and hold.pod.scheduler in self.settings.scheduler_names
            and not (role_of(hold) or hold.pod.terminating)
        )

    def _could_land(self, holds: Sequence[Hold]) -> bool:
        with self.snapshot.what_if():
            return all(map(self._find_room, holds))

    def _find_room(self, source: Hold) -> bool:
        """Places a stand-in for the runner's target."""
        name = f"target-of-{source.id}"
        target = sized(self.snapshot, source.pod._replace(uid=name, name=name, node=""))
        if target is None:
            return False
        others = stay_below_watermark(self.snapshot, self.settings, target.shape.requests)
        others[self.snapshot.nodes.row_of[source.node]] = False
        if not others.any():
            return False
        ((_, decision),) = Placer(self.snapshot).place([target], others)
        return isinstance(decision, Placement)


def _smallest_first(candidates: list[Hold]) -> Iterator[tuple[Hold, ...]]:
    sets = chain.from_iterable(combinations(candidates, size + 1) for size in range(len(candidates)))
    return islice(sets, _MOST_SETS)


def _left(excess: Amounts, removed: Iterable[Amounts]) -> Amounts:
    """What remains above zero."""
    gone = total(removed)
    return {r: left for r in RESOURCES if (left := excess.get(r, 0) - gone.get(r, 0)) > 0}


def _relief(hold: Hold, excess: Amounts) -> float:
    return sum(min(hold.amounts.get(resource, 0) / value, 1) for resource, value in excess.items())


def _amounts(holds: Iterable[Hold]) -> list[Amounts]:
    return [hold.amounts for hold in holds]


def _vm_key(hold: Hold) -> str:
    return hold.pod.shape.runner.vm if hold.pod.shape.runner else ""
