"""What a slice offers to one demand: the devices that its selectors pass, once per slice version."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from berth.model.claims import DeviceId
from berth.model.devices import Device, ResourceSlice
from berth.placement.devices.inventory import Inventory, LiveSlice
from berth.placement.devices.search import Candidate, Demand, Option
from berth.placement.time_limit import paced


class Offer(NamedTuple):
    """Equal for nodes that are alike in all that matters to the demand."""

    devices: tuple[Candidate, ...] = ()
    unsettled: bool = False
    """The demand asks for all devices, and a pool is not whole."""

    def joined(self, other: "Offer") -> "Offer":
        return Offer(self.devices + other.devices, self.unsettled or other.unsettled)


class Offers:
    def __init__(self, inventory: Inventory, demand: Demand, *, all_free: bool) -> None:
        from berth.placement.devices.cel.selector import compiled

        self._inventory, self._demand = inventory, demand
        self._all_free = all_free
        self._selectors = {option: [*map(compiled, option.selectors)] for option in demand.options}
        self._wants_all = any(option.wanted is None for option in demand.options)
        self._minds_taken = frozenset(each.number for each in demand.options if each.admin or not each.wanted)
        self._matched: dict[str, tuple[ResourceSlice, list[tuple[DeviceId, Candidate]]]] = {}

    def problem(self) -> str:
        """Why a selector is of no use on any device, if one is."""
        for option, selectors in self._selectors.items():
            for selector in selectors:
                if selector.problem:
                    return self._cause(option, selector.problem)
        return ""

    def of(self, slices: Mapping[str, LiveSlice]) -> Offer:
        unsettled = self._wants_all and not all(each.complete and each.valid for each in slices.values())
        return Offer(tuple(candidate for _, candidate in self.named(slices)), unsettled)

    def named(self, slices: Mapping[str, LiveSlice]) -> Iterable[tuple[DeviceId, Candidate]]:
        taken = () if self._all_free else self._inventory.taken
        for key in paced(sorted(slices)):
            if not slices[key].valid:
                continue
            for device, candidate in self._matching(key, slices[key].slice):
                if device not in taken:
                    yield device, candidate
                elif self._minds_taken & {*candidate.fits, *dict(candidate.errors)}:
                    yield device, candidate._replace(taken=True)

    def _matching(self, key: str, listed: ResourceSlice) -> list[tuple[DeviceId, Candidate]]:
        if key not in self._matched or self._matched[key][0] is not listed:
            if len(self._matched) > 2 * (len(self._inventory.local) + len(self._inventory.shared)) + 10**4:
                self._matched.clear()  # mostly departed slices
            found = []
            for device in listed.devices:
                candidate = self._candidate(listed.driver, device)
                if candidate.fits or candidate.errors:
                    found.append(((listed.driver, listed.pool, device.name), candidate))
            self._matched[key] = listed, found
        return self._matched[key][1]

    def _candidate(self, driver: str, device: Device) -> Candidate:
        fits, errors = set(), []
        for option, selectors in paced(self._selectors.items()):
            results = (selector.test(driver, device) for selector in selectors)
            result = next((each for each in results if each is not True), True)
            if isinstance(result, str):
                errors.append((option.number, self._cause(option, result)))
            elif result:
                fits.add(option.number)
        values = tuple(map(device.properties["attributes"].get, self._demand.attributes))
        return Candidate(frozenset(fits), tuple(errors), False, device.unsupported, values)

    def _cause(self, option: Option, problem: str) -> str:
        return f"claim {self._demand.claims[option.claim]}, request {option.name}: a CEL selector {problem}"
