"""A compiled selector, which runs once for all devices that agree on the properties that it reads.

Devices differ in their serial numbers and little else, so a cluster's thousands cost a handful of runs.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from celpy.celtypes import BoolType, StringType
from celpy.evaluation import CELEvalError, CELSyntaxError, CELUnsupportedError

from berth.model.devices import Device, Property
from berth.model.pod import UNREADABLE
from berth.placement.devices.cel.evaluator import Evaluation, Unusable, parse
from berth.placement.devices.cel.functions import quantity, semver, to_cel

_MOST_RESULTS = 65536
_EVERY = "*"

Read = tuple[str, str]
"""`attributes` or `capacity`, and a full name or `_EVERY`."""


class Selector:
    def __init__(self, expression: str) -> None:
        self._reads: list[Read] = []
        self._results: dict[object, bool | str] = {}
        self.problem = ""
        """Why it is of no use on any device, if so."""
        try:
            self._tree = parse(expression)
        except Unusable as problem:
            self.problem = str(problem)
        except RecursionError:
            self.problem = "is nested too deeply"

    def test(self, driver: str, device: Device) -> bool | str:
        """Whether the device matches, or a failure in words that complete "the selector ..."."""
        if self.problem:
            return self.problem
        result = self._results.get(self._key(driver, device))
        if result is None:
            reads = set[Read]()
            result = self._run(driver, device, reads)
            if not reads.issubset(self._reads) or len(self._results) >= _MOST_RESULTS:
                self._reads = sorted(reads.union(self._reads))
                self._results.clear()
            self._results[self._key(driver, device)] = result
        return result

    def _key(self, driver: str, device: Device) -> object:
        groups = device.properties
        return (
            driver,
            device.shareable,
            *(
                tuple(groups[group].items()) if name == _EVERY else groups[group].get(name)
                for group, name in self._reads
            ),
        )

    def _run(self, driver: str, device: Device, reads: set[Read]) -> bool | str:
        fields = {group: _Domains(group, values, reads) for group, values in device.properties.items()}
        shareable = BoolType(device.shareable)
        variable = {**fields, "driver": StringType(driver), "allowMultipleAllocations": shareable}
        try:
            value = Evaluation(self._tree, {"device": variable}).visit(self._tree)
        except Unusable as problem:
            self.problem = str(problem)
            return self.problem
        except RecursionError:
            return "is nested too deeply"
        except (CELEvalError, CELSyntaxError, CELUnsupportedError, *UNREADABLE) as error:
            value = CELEvalError(*error.args)
        if isinstance(value, CELEvalError):
            return f"fails: {str(value.args[0] if value.args else 'invalid operation')[:200]}"
        return bool(value) if isinstance(value, BoolType) else "yields no boolean"


@lru_cache(maxsize=512)
def compiled(expression: str) -> Selector:
    return Selector(expression)


class _Names(Mapping[str, Any]):
    """One domain's properties. It notes what is asked of it."""

    def __init__(self, group: str, values: dict[str, Property], reads: set[Read], prefix: str = "") -> None:
        self._group, self._values, self._reads, self._prefix = group, values, reads, prefix

    def __getitem__(self, name: str) -> Any:
        full = f"{self._prefix}{name}"
        self._reads.add((self._group, full))
        sort, value = self._values[full]
        if sort == "quantity":
            return quantity(str(value))
        return semver(str(value)) if sort == "version" else to_cel(value)

    def __iter__(self) -> Iterator[str]:
        self._reads.add((self._group, _EVERY))
        rests = (full.removeprefix(self._prefix) for full in self._values if full.startswith(self._prefix))
        return map(StringType, dict.fromkeys(rest.partition("/")[0] for rest in rests))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Domains(_Names):
    """`device.attributes` or `device.capacity`. An unknown domain reads as an empty map."""

    def __getitem__(self, domain: str) -> _Names:
        return _Names(self._group, self._values, self._reads, f"{domain}/")

    def __contains__(self, domain: object) -> bool:
        return str(domain) in map(str, self)
