"""Where one demand can be met. Alike nodes are solved once, and only changed nodes are reread."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from berth.model.claims import Grant
from berth.placement.arrays import Counts, Mask
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.offers import Offer, Offers
from berth.placement.devices.pools import Published, Reach
from berth.placement.devices.search import Demand, Option, Solution, error_met, solve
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

_MOST_DEMANDS = 256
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
        rows, outcomes, outcome_at = self._judged(candidates)
        numbers: dict[tuple[Reason | None, bool], int] = {}
        number_of = [numbers.setdefault((each.reason, each.fatal), len(numbers)) for each in outcomes]
        numbered = np.full(self._nodes.size, -1)
        numbered[rows] = np.array(number_of, dtype=np.int64)[outcome_at]
        yield from ((reason, fatal, numbered == at) for (reason, fatal), at in numbers.items() if reason)

    def points(self, candidates: Mask) -> Counts:
        """For each candidate, the points of the alternatives that it would get."""
        rows, outcomes, outcome_at = self._judged(candidates)
        sums = [sum(option.points for option, _ in each.solution) for each in outcomes]
        points = np.zeros(self._nodes.size, dtype=np.int64)
        points[rows] = np.array(sums, dtype=np.int64)[outcome_at]
        return points

    def grants(self, row: int, preferred: Sequence[Grant] = ()) -> list[tuple[Grant, ...]]:
        """Each claim's devices on a node that `failures` passed. The `preferred` are tried first.

        Those of a slot name their requests. They are used even if an earlier alternative has come free.
        """
        self._read(np.array([row]))
        reaches, reach_codes = self._reaches()
        reached = [self._local(row), *reaches[reach_codes[row]]]
        named = [each for reach in reached if reach for each in self.offers.named(reach)]
        solution: Solution = ()
        if preferred:
            rank = {grant.id: at for at, grant in enumerate(preferred)}
            ranked = sorted(named, key=lambda each: rank.get(each[0].id, len(preferred)))
            if preferred[0].request:
                own = (each if device.id in rank else each._replace(taken=True) for device, each in ranked)
                solution = self._solved(Offer(tuple(own))).solution
            if solution := solution or self._solved(Offer(tuple(each for _, each in ranked))).solution:
                named = ranked
        unused = [grant for grant in preferred if grant.share]
        grants: list[tuple[Grant, ...]] = [() for _ in self._demand.claims]
        for option, picked in solution or self._outcome(self._codes[row], reaches[reach_codes[row]]).solution:
            grants[option.claim] += tuple(self._grant(option, named[at][0], unused) for at in picked)
        return grants

    def _grant(self, option: Option, device: Published, booked: list[Grant]) -> Grant:
        """A consumer's share takes the id of its slot's, so that the two count as one."""
        grant = Grant(option.name, *device.id, option.admin)
        if not device.device.shareable:
            return grant
        same = [each for each in booked if each.id == device.id and not self._inventory.taken.has_share(each)]
        if same:
            booked.remove(same[0])
        share = same[0].share if same else str(uuid4())
        return grant._replace(share=share, consumed=device.consumed_capacity(option.capacity))

    def _forget(self) -> None:
        self._code_of: dict[Offer, int] = {}
        self._offers: list[Offer] = []
        self._codes: Counts = np.full(self._nodes.size, self._code(Offer()))
        self._read_at: Counts = np.zeros(self._nodes.size, dtype=np.int64)
        self._shared_read_at = 0
        self._shared: dict[Reach, tuple[int, int]] = {}
        """The stamp at which each was read, and its code. Only those that matter to the demand."""
        self._outcomes: dict[tuple[int, ...], Outcome] = {}

    def _code(self, offer: Offer) -> int:
        code = self._code_of.setdefault(offer, len(self._offers))
        if code == len(self._offers):
            self._offers.append(offer)
        return code

    def _judged(self, candidates: Mask) -> tuple[Counts, list[Outcome], Counts]:
        """The candidates' rows, the outcomes of the distinct offers, and which of them each row has."""
        if len(self._code_of) > _MOST_OFFERS:
            self._forget()
        rows = np.flatnonzero(candidates)
        self._read(rows)
        reaches, reach_codes = self._reaches()
        groups, group_at = np.unique(
            self._codes[rows] * len(reaches) + reach_codes[rows], return_inverse=True
        )
        pairs = (divmod(group, len(reaches)) for group in groups.tolist())
        return rows, [self._outcome(code, reaches[reach]) for code, reach in pairs], group_at

    def _local(self, row: int) -> Reach | None:
        return self._inventory.local.get(self._nodes.names[row])

    def _read(self, rows: Counts) -> None:
        stamps = self._inventory.stamps
        for row in paced(rows[self._read_at[rows] != stamps[rows]].tolist()):
            reach = self._local(row)
            self._codes[row] = self._code(self.offers.of(reach) if reach else Offer())
            self._read_at[row] = stamps[row]
        if self._shared_read_at != self._inventory.shared_stamp:
            shared = filter(self.offers.is_relevant, paced(self._inventory.shared_in_order()))
            self._shared = {reach: self._read_shared(reach) for reach in shared}
            self._shared_read_at = self._inventory.shared_stamp

    def _read_shared(self, reach: Reach) -> tuple[int, int]:
        known = self._shared.get(reach)
        return (
            known if known and known[0] == reach.stamp else (reach.stamp, self._code(self.offers.of(reach)))
        )

    def _reaches(self) -> tuple[list[tuple[Reach, ...]], Counts]:
        """The distinct sets of shared devices that nodes reach, and which of them each row has."""
        nodes, shared = self._nodes, tuple(self._shared)

        def compute() -> tuple[list[tuple[Reach, ...]], Counts]:
            masks = [
                nodes.present if each.selector is None else matching_selector(nodes, each.selector)
                for each in shared
            ]
            patterns, codes = np.unique(
                np.stack([nodes.present, *masks], axis=1), axis=0, return_inverse=True
            )
            return [tuple(shared[at] for at in np.flatnonzero(each[1:])) for each in patterns], codes.ravel()

        return nodes.memo(("device reach", shared), compute)

    def _outcome(self, code: int, shared: tuple[Reach, ...]) -> Outcome:
        key = (int(code), *(self._shared[reach][1] for reach in shared))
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
