"""What the devices at one place offer to one demand. Selectors and policies are read once for each pool."""

from collections.abc import Iterator, Sequence
from operator import le
from typing import NamedTuple
from weakref import WeakKeyDictionary

from berth.model.devices import Property
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.pools import Published, Reach
from berth.placement.devices.search import Candidate, Demand, Draw, Option
from berth.placement.devices.usage import Use
from berth.placement.time_limit import paced

Costs = dict[int, tuple[int, ...]]
"""By the number of an option: what it would consume of each of a device's capacities."""

_MOST_SORTS = 4096
_FULL = Candidate(frozenset(), (), False, "", ())


class Offer(NamedTuple):
    """Equal for nodes that are alike in all that matters to the demand."""

    devices: tuple[Candidate, ...] = ()
    unsettled: bool = False
    """The demand asks for all devices, and a pool is not whole."""

    def joined(self, other: "Offer") -> "Offer":
        return Offer(self.devices + other.devices, self.unsettled or other.unsettled)


class Match(NamedTuple):
    """A device that meets some option's selectors, or fails them with an error."""

    device: Published
    unused: Candidate
    """How it looks while nothing is taken of it, apart from its counters."""
    costs: Costs
    pool: object
    """Stands for its pool in the names of counters. It is a number for a pool that only one node has."""


class Offers:
    def __init__(self, inventory: Inventory, demand: Demand, *, all_free: bool) -> None:
        from berth.placement.devices.cel.selector import compiled

        self._inventory, self._demand = inventory, demand
        self._all_free = all_free
        self._options = list(demand.options)
        self._selectors = [tuple(map(compiled, option.selectors)) for option in self._options]
        self._wants_all = any(option.wanted is None for option in demand.options)
        self._admins = frozenset(each.number for each in demand.options if each.admin)
        self._seeing_taken = self._admins | {each.number for each in demand.options if not each.wanted}
        """The options to which a taken device matters: for admin access, or as one of all that match."""
        self._wants_one = len(demand.requests) == 1 and all(each.wanted == 1 for each in demand.options)
        self._matched = WeakKeyDictionary[Reach, list[Match]]()
        self._alike: dict[tuple[object, ...], tuple[Candidate, Costs]] = {}

    def problem(self) -> str:
        """Why a selector is of no use on any device, if one is."""
        for option, selectors in zip(self._options, self._selectors, strict=True):
            for selector in selectors:
                if selector.problem:
                    return self._cause(option, selector.problem)
        return ""

    def of(self, reach: Reach) -> Offer:
        return Offer(tuple([candidate for _, candidate in self.named(reach)]), self._is_unsettled(reach))

    def is_relevant(self, reach: Reach) -> bool:
        return bool(self.matches(reach)) or self._is_unsettled(reach)

    def named(self, reach: Reach) -> Iterator[tuple[Published, Candidate]]:
        uses = {} if self._all_free else self._inventory.taken.uses
        for match in self.matches(reach):
            device, candidate = match.device, match.unused
            if use := uses.get(device.id):
                is_shared = candidate.room is not None and not use.owners
                candidate = self._beside_shares(match, use) if is_shared else candidate._replace(taken=True)
            elif device.draws:
                candidate = self._drawing(match)
            if not candidate.taken:
                if candidate.fits or candidate.errors:
                    yield device, candidate
            elif self._seeing_taken and self._seeing_taken & {*candidate.fits, *dict(candidate.errors)}:
                yield device, candidate

    def matches(self, reach: Reach) -> list[Match]:
        if (found := self._matched.get(reach)) is None:
            numbers = {pool: number for number, pool in enumerate(sorted(reach.pools))}
            found = []
            verdicts = zip(*(reach.verdicts(each) for each in paced(self._selectors)), strict=True)
            for device, own in zip(paced(reach.devices), verdicts, strict=True):
                values = tuple(map(device.device.properties["attributes"].get, self._demand.attributes))
                if (key := (device.likeness, own, values)) not in self._alike:
                    if len(self._alike) >= _MOST_SORTS:
                        self._alike.clear()
                    self._alike[key] = self._unused(device, own, values)
                candidate, costs = self._alike[key]
                if candidate.fits or candidate.errors:
                    is_confined = isinstance(reach.place, str) and len(device.pool.places) == 1
                    pool = numbers[device.pool.id] if is_confined else device.pool.id
                    found.append(Match(device, candidate, costs, pool))
            self._matched[reach] = found
        return found

    def _is_unsettled(self, reach: Reach) -> bool:
        return self._wants_all and not all(
            each.is_complete and each.is_valid for each in reach.pools.values()
        )

    def _unused(
        self, published: Published, verdicts: Sequence[bool | str], values: tuple[Property | None, ...]
    ) -> tuple[Candidate, Costs]:
        device = published.device
        costs, errors, barred = {}, [], set()
        for option, result in zip(paced(self._options), verdicts, strict=True):
            if isinstance(result, str):
                errors.append((option.number, self._cause(option, result)))
            elif result and (cost := published.cost(option.capacity)) is not None:
                if published.is_tolerated(option.tolerations):
                    costs[option.number] = cost
                elif not option.wanted:
                    costs[option.number] = cost
                    barred.add(option.number)
        candidate = Candidate(
            frozenset(costs),
            tuple(errors),
            False,
            device.unsupported,
            values,
            bool(device.binding_conditions),
            frozenset(barred),
        )
        if device.shareable:
            candidate = self._with_room(candidate._replace(room=()), costs, list(published.limits.values()))
        return candidate, costs

    def _beside_shares(self, match: Match, use: Use) -> Candidate:
        """A shared device that is in use has drawn its counters already."""
        left = [limit - use.consumed.get(name, 0) for name, limit in match.device.limits.items()]
        costs = {
            number: cost
            for number, cost in match.costs.items()
            if all(map(le, cost, left)) or number in self._admins
        }
        candidate = match.unused
        if not costs and not candidate.errors:
            return _FULL
        if len(costs) < len(match.costs):
            candidate = candidate._replace(fits=frozenset(costs))
        return self._with_room(candidate, costs, left)

    def _with_room(self, candidate: Candidate, costs: Costs, left: list[int]) -> Candidate:
        """One request takes a device once, so amounts matter only between requests, up to their sum."""
        if len(self._demand.requests) == 1 or not costs:
            return candidate
        room = tuple(map(min, left, map(sum, zip(*costs.values(), strict=True))))
        return candidate._replace(room=room, costs=tuple(costs.items()))

    def _drawing(self, match: Match) -> Candidate:
        pool, draws = match.device.pool, match.device.draws
        left = pool.counters if self._all_free else self._inventory.taken.counters_left(pool)
        if any(amount > left[number] for number, amount in draws.items()):
            return match.unused._replace(taken=True)
        if self._wants_one:
            return match.unused
        drawn = (Draw((match.pool, number), amount, left[number]) for number, amount in draws.items())
        return match.unused._replace(draws=tuple(drawn))

    def _cause(self, option: Option, problem: str) -> str:
        return f"claim {self._demand.claims[option.claim]}, request {option.name}: a CEL selector {problem}"
