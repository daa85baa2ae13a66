"""Finds devices for all of a pod's claims together, by backtracking.

The problem is stated without names, so that alike nodes pose the same one and share its answer. Devices that
no request can tell apart are tried once, not in every order.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from berth.model.capacity import Quantities
from berth.model.claims import MOST_DEVICES
from berth.model.constraints import Toleration
from berth.model.devices import Property
from berth.placement.time_limit import check_time, paced


class Option(NamedTuple):
    """One way to meet a request."""

    number: int
    claim: int
    name: str
    selectors: tuple[str, ...]
    wanted: int | None
    """None is all that match."""
    admin: bool = False
    matches: tuple[int, ...] = ()
    """Which of the demand's attributes its devices must agree on, with those of other options."""
    distinct: tuple[int, ...] = ()
    """Those in which they must differ."""
    capacity: Quantities = ()
    tolerations: tuple[Toleration, ...] = ()
    points: int = 0
    """For an alternative of `firstAvailable`: more for an earlier one."""


class Demand(NamedTuple):
    claims: tuple[str, ...]
    """The pod's names for the claims to allocate."""
    requests: tuple[tuple[Option, ...], ...]
    attributes: tuple[str, ...]

    @property
    def options(self) -> Iterator[Option]:
        return (option for request in self.requests for option in request)


class Draw(NamedTuple):
    """What a device would take of one shared counter."""

    counter: object
    amount: int
    left: int


class Candidate(NamedTuple):
    """A device, as far as one demand can tell."""

    fits: frozenset[int]
    """The numbers of the options whose selectors it meets."""
    errors: tuple[tuple[int, str], ...]
    """The options whose selectors fail on it, each with the cause."""
    taken: bool
    unsupported: str
    values: tuple[Property | None, ...]
    """One for each of the demand's attributes."""
    is_slow: bool = False
    """It has binding conditions, so it is tried last."""
    barred: frozenset[int] = frozenset()
    """The options that ask for all devices, and do not tolerate its taints."""
    room: tuple[int, ...] | None = None
    """If it can be shared: what is left of each capacity, as far as the demand could use it."""
    costs: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """What each option would consume of those."""
    draws: tuple[Draw, ...] = ()
    """Its draws on shared counters. They count once, however many claims share the device."""


Solution = tuple[tuple[Option, tuple[int, ...]], ...]
"""For each request, the option that meets it and the positions of its devices."""


def solve(demand: Demand, devices: tuple[Candidate, ...]) -> Solution | None:
    """The first solution in order of preference."""
    # Without this, a last request that cannot be met would be retried under every choice for the others.
    for request in demand.requests[1:]:
        if _Search(demand._replace(requests=(request,)), devices).run() is None:
            return None
    return _Search(demand, devices).run()


def error_met(demand: Demand, devices: tuple[Candidate, ...], solution: Solution | None) -> str:
    """The first failure of a selector that a search in order meets before it is done, as upstream's would."""
    if not any(device.errors for device in devices):
        return ""
    for index, request in enumerate(demand.requests):
        if not solution and solve(demand._replace(requests=demand.requests[:index]), devices) is None:
            break
        chosen, picked = solution[index] if solution else (None, ())
        for option in paced(request):
            passed = devices[: picked[-1]] if option is chosen and option.wanted else devices
            for device in passed:
                looked_at = option.admin or not option.wanted or not device.taken
                if looked_at and (cause := dict(device.errors).get(option.number)):
                    return cause
            if option is chosen:
                break
    return ""


class _Search:
    def __init__(self, demand: Demand, devices: tuple[Candidate, ...]) -> None:
        self._requests, self._devices = demand.requests, devices
        self._users: list[list[Option]] = [[] for _ in devices]
        """For each device, the options that have it so far. Shares and admin access make that several."""
        self._drawn = Counter[object]()
        self._sizes = [0] * len(demand.claims)
        self._values: list[list[Property | None]] = [[] for _ in demand.attributes]
        order = sorted(range(len(devices)), key=lambda index: devices[index].is_slow)
        self._matching = {
            option.number: [index for index in order if option.number in devices[index].fits]
            for option in paced(demand.options)
        }

    def run(self) -> Solution | None:
        stack: list[Iterator[tuple[Option, tuple[int, ...]]]] = []
        chosen: list[tuple[Option, tuple[int, ...]]] = []
        while len(chosen) < len(self._requests):
            if len(stack) == len(chosen):
                stack.append(self._ways(self._requests[len(chosen)]))
            if way := next(stack[-1], None):
                chosen.append(way)
            elif chosen:
                stack.pop()
                chosen.pop()
            else:
                return None
        return tuple(chosen)

    def _ways(self, request: tuple[Option, ...]) -> Iterator[tuple[Option, tuple[int, ...]]]:
        """Each way to meet the request. Its devices stay in use until the next is asked for."""
        for option in request:
            matching = self._matching[option.number]
            count = option.wanted or len(matching)
            if count and self._sizes[option.claim] + count <= MOST_DEVICES:
                yield from ((option, picked) for picked in self._picks(option, matching, count))

    def _picks(self, option: Option, among: list[int], count: int) -> Iterator[tuple[int, ...]]:
        if not count:
            yield ()
            return
        check_time()
        among = [index for index in among if self._allows(option, index)]
        tried = set()
        for position in range(len(among) - count + 1):
            index = among[position]
            likeness = (self._devices[index], *(each.number for each in self._users[index]))
            if likeness not in tried:
                tried.add(likeness)
                self._use(option, index)
                for rest in self._picks(option, among[position + 1 :], count - 1):
                    yield index, *rest
                self._return(option, index)

    def _allows(self, option: Option, index: int) -> bool:
        device = self._devices[index]
        if device.unsupported or option.number in device.barred or not self._has_room(option, index):
            return False
        own, so_far = device.values, self._values
        return all(
            own[each] is not None and so_far[each][-1:] in ([], [own[each]]) for each in option.matches
        ) and all(own[each] is not None and own[each] not in so_far[each] for each in option.distinct)

    def _has_room(self, option: Option, index: int) -> bool:
        device, users = self._devices[index], self._users[index]
        if option.admin:
            return device.room is not None or all(each.claim != option.claim for each in users)
        if device.taken or (users and device.room is None):
            return False
        if device.room and (sharers := [each for each in users if not each.admin]):
            costs = dict(device.costs)
            wanted = zip(*(costs[each.number] for each in (option, *sharers)), strict=True)
            return all(sum(each) <= left for each, left in zip(wanted, device.room, strict=True))
        return all(
            self._drawn[each.counter] + each.amount <= each.left for each in self._draws(option, index)
        )

    def _draws(self, option: Option, index: int) -> tuple[Draw, ...]:
        """What the option would draw by joining the device's users."""
        is_first = not option.admin and all(each.admin for each in self._users[index])
        return self._devices[index].draws if is_first else ()

    def _use(self, option: Option, index: int) -> None:
        for draw in self._draws(option, index):
            self._drawn[draw.counter] += draw.amount
        self._users[index].append(option)
        self._sizes[option.claim] += 1
        for each in option.matches + option.distinct:
            self._values[each].append(self._devices[index].values[each])

    def _return(self, option: Option, index: int) -> None:
        self._users[index].pop()
        for draw in self._draws(option, index):
            self._drawn[draw.counter] -= draw.amount
        self._sizes[option.claim] -= 1
        for each in option.matches + option.distinct:
            self._values[each].pop()
