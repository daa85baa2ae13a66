"""Finds devices for all of a pod's claims together, by backtracking.

The problem is stated without names, so that alike nodes pose the same one and share its answer. Devices that
no request can tell apart are tried once, not in every order.
"""

from collections.abc import Iterator
from typing import NamedTuple

from berth.model.claims import MOST_DEVICES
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
    admin: bool
    matches: tuple[int, ...]
    """Which of the demand's attributes its devices must agree on, with those of other options."""


class Demand(NamedTuple):
    claims: tuple[str, ...]
    """The pod's names for the claims to allocate."""
    requests: tuple[tuple[Option, ...], ...]
    attributes: tuple[str, ...]

    @property
    def options(self) -> Iterator[Option]:
        return (option for request in self.requests for option in request)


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
        self._users: list[list[int]] = [[] for _ in devices]
        """For each device, the claims that have it so far. Only admin access makes that more than one."""
        self._sizes = [0] * len(demand.claims)
        self._agreed: list[list[Property | None]] = [[] for _ in demand.attributes]
        self._matching = {
            option.number: [index for index, device in enumerate(devices) if option.number in device.fits]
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
            likeness = (self._devices[index], *self._users[index])
            if likeness not in tried:
                tried.add(likeness)
                self._use(option, index)
                for rest in self._picks(option, among[position + 1 :], count - 1):
                    yield index, *rest
                self._return(option, index)

    def _allows(self, option: Option, index: int) -> bool:
        device, users = self._devices[index], self._users[index]
        if device.unsupported or (option.claim in users if option.admin else device.taken or users):
            return False
        return all(
            device.values[each] is not None and self._agreed[each][-1:] in ([], [device.values[each]])
            for each in option.matches
        )

    def _use(self, option: Option, index: int) -> None:
        self._users[index].append(option.claim)
        self._sizes[option.claim] += 1
        for each in option.matches:
            self._agreed[each].append(self._devices[index].values[each])

    def _return(self, option: Option, index: int) -> None:
        self._users[index].pop()
        self._sizes[option.claim] -= 1
        for each in option.matches:
            self._agreed[each].pop()
