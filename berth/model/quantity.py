"""Kubernetes quantities, read exactly: no float ever holds one."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

Amounts = dict[str, int]
"""Resource name to amount: millicores for cpu, whole units for the rest."""

NANO = 10**9
LARGEST_AMOUNT = 2**50
"""Amounts are capped here, so that Lua's doubles and NumPy's integers add them exactly."""

_NUMBER = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE]i)|[eE]([+-]?[0-9]+)|([numkMGTPE]?))")
_POWER_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_POWER_OF_TWO = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_LONGEST_TEXT = 128
_WIDEST_EXPONENT = 2 * _LONGEST_TEXT  # past it, any value is below a nano or above every cap


@lru_cache(maxsize=4096, typed=True)
def nanos(quantity: str | int | float) -> int:
    """The quantity in billionths, rounded away from zero as Kubernetes rounds it."""
    text = str(quantity)
    match = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_TEXT else None
    if not match or not (match[2] or match[3]):
        raise ValueError(f"{text[:_LONGEST_TEXT]!r} is not a quantity such as 500m, 2, 512Mi or 1G")
    sign, whole, fraction, binary, exponent, decimal = match.groups("")
    power = int(exponent) if exponent else _POWER_OF_TEN[decimal]
    power = max(-_WIDEST_EXPONENT, min(power, _WIDEST_EXPONENT)) + 9 - len(fraction)
    value = int(whole + fraction) << _POWER_OF_TWO.get(binary, 0)
    value = value * 10**power if power >= 0 else -(-value // 10**-power)
    if binary:
        value = min(value, (2**63 - 1) * NANO)
    return -value if sign == "-" else value


def rounded(resource: str, billionths: int) -> int:
    """Billionths rounded up to the resource's own unit."""
    unit = NANO // 1000 if resource == "cpu" else NANO
    return max(0, min(-(-billionths // unit), LARGEST_AMOUNT))


def amount(resource: str, quantity: str | int | float) -> int:
    return rounded(resource, nanos(quantity))


def total(parts: Iterable[Mapping[str, int]]) -> Amounts:
    result: Amounts = {}
    for part in parts:
        for resource, value in part.items():
            result[resource] = result.get(resource, 0) + value
    return result


def larger(*parts: Mapping[str, int]) -> Amounts:
    """The largest amount of each resource."""
    result: Amounts = {}
    for part in parts:
        for resource, value in part.items():
            result[resource] = max(result.get(resource, 0), value)
    return result


def is_in_bytes(resource: str) -> bool:
    return resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-")


def spelled(resource: str, value: int) -> str:
    """An amount as the shortest exact quantity."""
    if resource == "cpu":
        return f"{value}m" if value % 1000 else str(value // 1000)
    if value and is_in_bytes(resource):
        for suffix, power in reversed(_POWER_OF_TWO.items()):
            if value % 2**power == 0:
                return f"{value >> power}{suffix}"
    return str(value)


def rough(resource: str, value: int) -> str:
    """An amount to read at a glance: bytes get one decimal at most."""
    if value < 0:
        return f"-{rough(resource, -value)}"
    if is_in_bytes(resource):
        for suffix, power in (("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)):
            if value >> power:
                return f"{value / 2**power:.1f}".removesuffix(".0") + suffix
    return spelled(resource, value)
