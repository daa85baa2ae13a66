"""Where one demand can be met. Alike nodes are solved once, and only changed nodes are reread."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from berth.model.claims import DeviceId, Grant
from berth.model.selectors import NodeSelector
from berth.placement.arrays import Counts, Mask
from berth.placement.devices.inventory import Inventory, LiveSlice
from berth.placement.devices.offers import Offer, Offers
from berth.placement.devices.search import Demand, Solution, error_met, solve
from berth.placement.matching import matching_selector
from berth.placement.rule import Reason
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import OverTime, check_time, paced, time_limit

SEARCH_SECONDS = 0.5
"""Of CPU time, for one node, so that a hard node leaves time for the others."""
TIMED_OUT = Reason("AllocationTimeout", "timed out trying to allocate devices")
_NO_DEVICES = Reason("CannotAllocate", "cannot allocate all claims")
_UNSUPPORTED = Reason("UnsupportedDevices", f"{_NO_DEVICES} (Berth does not support devices with {{field}})")
_BAD_POOL = Reason(
    "PoolIncomplete", "cannot allocate all devices while a resource pool is incomplete or invalid"
)
_BAD_SELECTOR = Reason("SelectorFailed", "{problem}")

_MOST_DEMANDS = 64
_MOST_OFFERS = 20_000


class Outcome(NamedTuple):
    reason: Reason | None = None
    """None where the demand can be met."""
    fatal: bool = False
    """A selector failed, which rules out every node."""
    solution: Solution = ()


class Fit:
    def __init__(self, inventory: Inventory, demand: Demand, *, all_free: bool) -> None:
        self.offers = Offers(inventory, demand, all_free=all_free)
        self._inventory, self._demand = inventory, demand
        self._nodes = inventory.snapshot.nodes
        self._forget()

    def problem(self) -> Reason | None:
        return _BAD_SELECTOR.about(problem=problem) if (problem := self.offers.problem()) else None

    def failures(self, candidates: Mask) -> Iterator[tuple[Reason, bool, Mask]]:
        """The candidates that cannot meet the demand, by the reason and whether that is fatal."""
        if len(self._code_of) > _MOST_OFFERS:
            self._forget()
        self._read_shared()
        self._read_local(candidates)
        rows = np.flatnonzero(candidates)
        reaches, reach_codes = self._reaches()
        groups, group_at = np.unique(
            self._codes[rows] * len(reaches) + reach_codes[rows], return_inverse=True
        )
        numbers: dict[Outcome, int] = {}
        number_of = []
        for code, reach in zip(*(part.tolist() for part in np.divmod(groups, len(reaches))), strict=True):
            outcome = self._outcome(code, reaches[reach])
            number_of.append(numbers.setdefault(outcome._replace(solution=()), len(numbers)))
        numbered = np.full(self._nodes.size, -1)
        numbered[rows] = np.array(number_of, dtype=np.int64)[group_at]
        yield from ((each.reason, each.fatal, numbered == at) for each, at in numbers.items() if each.reason)

    def grants(self, row: int, preferred: Collection[DeviceId] = ()) -> list[tuple[Grant, ...]]:
        """Each claim's devices on a node that `failures` passed: all `preferred`, if they will do."""
        reaches, reach_codes = self._reaches()
        reach = reaches[reach_codes[row]]
        listings = [self._local(row), *(self._shared_slices[selector] for selector in reach)]
        named = [each for slices in listings for each in self.offers.named(slices)]
        solution = self._outcome(int(self._codes[row]), reach).solution
        if preferred:
            narrowed = tuple(
                candidate if device in preferred else candidate._replace(taken=True)
                for device, candidate in named
            )
            solution = self._solved(Offer(narrowed)).solution or solution
        grants: list[tuple[Grant, ...]] = [() for _ in self._demand.claims]
        for option, picked in solution:
            grants[option.claim] += tuple(Grant(option.name, *named[at][0], option.admin) for at in picked)
        return grants

    def _forget(self) -> None:
        self._code_of: dict[Offer, int] = {}
        self._offers: list[Offer] = []
        self._codes: Counts = np.full(self._nodes.size, self._code(Offer()))
        self._read_at: Counts = np.zeros(self._nodes.size, dtype=np.int64)
        self._shared_read_at = 0
        self._shared_slices: dict[NodeSelector | None, dict[str, LiveSlice]] = {}
        self._shared_codes: dict[NodeSelector | None, int] = {}
        self._outcomes: dict[tuple[int, ...], Outcome] = {}

    def _code(self, offer: Offer) -> int:
        code = self._code_of.setdefault(offer, len(self._offers))
        if code == len(self._offers):
            self._offers.append(offer)
        return code

    def _local(self, row: int) -> dict[str, LiveSlice]:
        return self._inventory.local.get(self._nodes.names[row], {})

    def _read_local(self, candidates: Mask) -> None:
        stamps = self._inventory.stamps
        for row in paced(np.flatnonzero(candidates & (self._read_at != stamps)).tolist()):
            self._codes[row] = self._code(self.offers.of(self._local(row)))
            self._read_at[row] = stamps[row]

    def _read_shared(self) -> None:
        if self._shared_read_at == self._inventory.shared_stamp:
            return
        self._shared_slices = {}
        for key, live in sorted(self._inventory.shared.items()):
            self._shared_slices.setdefault(live.slice.node_selector, {})[key] = live
        offers = {where: self.offers.of(slices) for where, slices in self._shared_slices.items()}
        self._shared_codes = {where: self._code(offer) for where, offer in offers.items() if offer != Offer()}
        self._shared_read_at = self._inventory.shared_stamp

    def _reaches(self) -> tuple[list[tuple[NodeSelector | None, ...]], Counts]:
        """The distinct sets of shared slices that nodes reach, and which of them each row has."""
        nodes, selectors = self._nodes, tuple(self._shared_codes)

        def compute() -> tuple[list[tuple[NodeSelector | None, ...]], Counts]:
            masks = [nodes.present if each is None else matching_selector(nodes, each) for each in selectors]
            patterns, codes = np.unique(
                np.stack([nodes.present, *masks], axis=1), axis=0, return_inverse=True
            )
            return [
                tuple(selectors[at] for at in np.flatnonzero(each[1:])) for each in patterns
            ], codes.ravel()

        return nodes.memo(("device reach", selectors), compute)

    def _outcome(self, code: int, reach: tuple[NodeSelector | None, ...]) -> Outcome:
        key = (code, *(self._shared_codes[selector] for selector in reach))
        if key not in self._outcomes:
            offer = Offer()
            for each in key:
                offer = offer.joined(self._offers[each])
            self._outcomes[key] = self._solved(offer)
        return self._outcomes[key]

    def _solved(self, offer: Offer) -> Outcome:
        if offer.unsettled:
            return Outcome(_BAD_POOL)
        try:
            with time_limit(SEARCH_SECONDS):
                solution = solve(self._demand, offer.devices)
                cause = error_met(self._demand, offer.devices, solution)
        except OverTime:
            check_time()  # if the decision's own time is up, this says nothing about the node
            return Outcome(TIMED_OUT)
        if cause:
            return Outcome(_BAD_SELECTOR.about(problem=cause), fatal=True)
        if solution is not None:
            return Outcome(solution=solution)
        if field := next((each.unsupported for each in offer.devices if each.unsupported), ""):
            return Outcome(_UNSUPPORTED.about(field=field))
        return Outcome(_NO_DEVICES)


class Fits(View):
    """The fits of the demands most lately asked about."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._fits: dict[tuple[Demand, bool], Fit] = {}

    def of(self, demand: Demand, *, all_free: bool = False) -> Fit:
        """With `all_free`, as if no claim had a device."""
        key = demand, all_free
        fit = self._fits.pop(key, None) or Fit(self.snapshot.view(Inventory), demand, all_free=all_free)
        self._fits[key] = fit
        if len(self._fits) > _MOST_DEMANDS:
            del self._fits[next(iter(self._fits))]
        return fit
