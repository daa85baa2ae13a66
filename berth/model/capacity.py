"""Consumable capacity: what one share of a device takes, by the device's request policy.

Amounts are stored as text, since in billionths they outgrow JSON's integers.
"""

from typing import NamedTuple, Self

from berth.model.base import Raw
from berth.model.quantity import NANO, nanos, spelled

Quantities = tuple[tuple[str, str], ...]
"""Names and amounts, sorted."""


class Capacity(NamedTuple):
    """One capacity of a device that several claims may share."""

    value: str
    default: str = ""
    valid_values: tuple[str, ...] = ()
    least: str = ""
    most: str = ""
    step: str = ""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        policy = raw.get("requestPolicy") or {}
        valid = policy.get("validRange") or {}
        given = (policy.get("default"), *map(valid.get, ("min", "max", "step")))
        default, least, most, step = ("" if each is None else normal(each) for each in given)
        values = tuple(sorted(map(normal, policy.get("validValues") or ()), key=nanos))
        return cls(normal(raw["value"]), default, values, least, most, step)

    def consumed_by(self, asked: str | None) -> int | None:
        """In billionths. None if the policy, or the whole capacity, does not allow that much."""
        amount = nanos(self.default or self.value) if asked is None else self._rounded_up(nanos(asked))
        return amount if amount is not None and amount <= nanos(self.value) else None

    def _rounded_up(self, amount: int) -> int | None:
        if self.valid_values:
            return next((each for each in map(nanos, self.valid_values) if each >= amount), None)
        least, step = nanos(self.least or 0), nanos(self.step or 0)
        amount = max(amount, least)
        if step:
            amount += (least - amount) % step
        return None if self.most and amount > nanos(self.most) else amount


def quantities(raw: Raw | None) -> Quantities:
    return tuple(sorted((name, normal(value)) for name, value in (raw or {}).items()))


def normal(quantity: str | int | float) -> str:
    """The same text for equal amounts. A negative one counts as nothing, or it would make room."""
    return written(max(nanos(quantity), 0))


def written(billionths: int) -> str:
    if billionths % NANO == 0:
        return spelled("memory", billionths // NANO)
    return f"{billionths}n" if billionths % 10**6 else f"{billionths // 10**6}m"
