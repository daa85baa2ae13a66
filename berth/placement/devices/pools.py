"""A pool as its driver last published it: its devices, where each can be used, and their shared counters."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from sys import intern
from typing import TYPE_CHECKING

from berth.model.capacity import Quantities, written
from berth.model.claims import DeviceId
from berth.model.constraints import Toleration
from berth.model.devices import Device, ResourceSlice, full_name
from berth.model.node import Taint
from berth.model.quantity import nanos
from berth.model.selectors import NodeSelector
from berth.placement.time_limit import paced

if TYPE_CHECKING:  # CEL is loaded only when a pod has claims
    from berth.placement.devices.cel.selector import Selector

_MOST_VERDICTS = 16

PoolId = tuple[str, str]
"""Driver and name."""
Place = str | NodeSelector | None
"""One node, some nodes, or all."""
Tainter = Callable[["Published"], Iterable[Taint]]


@dataclass(eq=False)
class Published:
    id: DeviceId
    device: Device
    pool: "Pool"
    place: Place
    taints: tuple[Taint, ...]
    """Its own, and those of rules."""
    limits: dict[str, int]
    """If it can be shared: its capacities in billionths, by their full names."""
    draws: dict[int, int]
    """What it takes of its pool's counters while it is in use, by their numbers."""

    @cached_property
    def likeness(self) -> str:
        """Equal for devices that only selectors and constraints can tell apart."""
        device = self.device
        parts = (self.id[0], self.taints, device.shareable, device.capacities, device.properties["capacity"])
        return intern(repr((*parts, device.unsupported, device.binding_conditions)))

    def verdict(self, selectors: Iterable["Selector"]) -> bool | str:
        """Whether it meets them all, or how the first that it does not meet fails."""
        results = (each.test(self.id[0], self.device) for each in selectors)
        return next((each for each in results if each is not True), True)

    def is_selected(self, expressions: tuple[str, ...]) -> bool:
        """A selector that fails selects nothing."""
        if not expressions:
            return True
        from berth.placement.devices.cel.selector import compiled

        return self.verdict(map(compiled, expressions)) is True

    def is_tolerated(self, tolerations: Iterable[Toleration]) -> bool:
        return all(any(each.tolerates(taint) for each in tolerations) for taint in self.taints)

    def cost(self, asked: Quantities) -> tuple[int, ...] | None:
        """What a request consumes of each of `limits`. None if the device could never serve it."""
        if not asked and not self.limits:
            return ()
        driver, has = self.id[0], self.device.properties["capacity"]
        wanted = {full_name(driver, name): amount for name, amount in asked}
        if not wanted.keys() <= has.keys():
            return None
        if not self.device.shareable:
            return (
                () if all(nanos(amount) <= nanos(has[name][1]) for name, amount in wanted.items()) else None
            )
        costs = []
        for name, capacity in zip(self.limits, self.device.capacities.values(), strict=True):
            if (cost := capacity.consumed_by(wanted.get(name))) is None:
                return None
            costs.append(cost)
        return tuple(costs)

    def consumed_capacity(self, asked: Quantities) -> Quantities:
        """The cost as an allocation records it."""
        return tuple(zip(self.device.capacities, map(written, self.cost(asked) or ()), strict=True))


class Pool:
    """The slices of one pool's highest generation. Any change to them makes a new one."""

    def __init__(self, id: PoolId, slices: Mapping[str, ResourceSlice], tainter: Tainter) -> None:
        generation = max(each.generation for each in slices.values())
        live = [each for _, each in sorted(slices.items()) if each.generation == generation]
        self.id = id
        self.is_complete = all(each.slice_count == len(live) for each in live)
        self.is_valid = True
        """No device is listed twice, and each counter that one consumes is defined exactly once."""
        self.devices: dict[str, Published] = {}
        self.places: dict[Place, list[Published]] = {}
        self.counters: list[int] = []
        """The value of each, in billionths."""
        numbers = [self._number_counters(each) for each in live]
        definitions = Counter(counter_set.name for each in live for counter_set in each.counter_sets)
        unique = {key: at for own in numbers for key, at in own.items() if definitions[key[0]] == 1}
        for listed, own in zip(live, numbers, strict=True):
            # Up to Kubernetes 1.34 a device's counters are in its own slice, and later in any of the pool's.
            known = unique | own if own else unique
            if not listed.devices and not listed.counter_sets:
                self.places.setdefault(listed.node or listed.node_selector, [])
            for device in listed.devices:
                self._add(listed, device, known, tainter)

    def _number_counters(self, listed: ResourceSlice) -> dict[tuple[str, str], int]:
        numbers = {}
        for name, counters in listed.counter_sets:
            for counter, value in counters:
                numbers[name, counter] = len(self.counters)
                self.counters.append(nanos(value))
        return numbers

    def _add(
        self, listed: ResourceSlice, device: Device, numbers: Mapping[tuple[str, str], int], tainter: Tainter
    ) -> None:
        draws: dict[int, int] = {}
        for name, counters in device.consumes:
            for counter, value in counters:
                if (number := numbers.get((name, counter))) is None:
                    self.is_valid = False
                else:
                    draws[number] = draws.get(number, 0) + nanos(value)
        if device.name in self.devices:
            self.is_valid = False
        device_id = (*self.id, device.name)
        place = listed.node or listed.node_selector or device.node or device.node_selector
        limits = {
            full_name(listed.driver, name): nanos(each.value) for name, each in device.capacities.items()
        }
        found = self.devices[device.name] = Published(device_id, device, self, place, (), limits, draws)
        found.taints = (*device.taints, *tainter(found))
        self.places.setdefault(place, []).append(found)


class Reach:
    """The pools that have devices at one place. Any change to them makes a new one."""

    def __init__(self, place: Place, pools: dict[PoolId, Pool]) -> None:
        self.place, self.pools = place, pools
        self.selector = None if isinstance(place, str) else place
        self.stamp = 0
        """For several nodes' devices: it rises when their use changes."""
        self._verdicts: dict[tuple[Selector, ...], list[bool | str]] = {}

    @cached_property
    def devices(self) -> list[Published]:
        """Those that can be offered. In a pool that is not whole, nobody knows what is left of a counter."""
        return [
            device
            for _, pool in sorted(self.pools.items())
            if pool.is_valid
            for device in pool.places[self.place]
            if pool.is_complete or not device.draws
        ]

    def verdicts(self, selectors: tuple["Selector", ...]) -> list[bool | str]:
        """What the selectors say of each of `devices`. Demands that differ only in size share this."""
        if selectors not in self._verdicts:
            if len(self._verdicts) >= _MOST_VERDICTS:
                self._verdicts.clear()
            self._verdicts[selectors] = [device.verdict(selectors) for device in paced(self.devices)]
        return self._verdicts[selectors]
