"""Kubernetes's CEL functions, and the operators where cel-python differs from cel-go.

A function signals a wrong argument with TypeError or ValueError, which becomes an error value.
"""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import re2
from celpy.celtypes import BoolType, DoubleType, DurationType, IntType, ListType, StringType
from celpy.evaluation import CELEvalError
from semver import Version

from berth.model.quantity import NANO, nanos
from berth.placement.time_limit import check_time, paced

_LONGEST_STRING = 2**20
_REGEX_BYTES = 2**20
_MOST_REGEX_STEPS = 2**22
"""A pattern's instructions times a text's length. One match cannot be interrupted."""
_LONGEST_DURATION = 128
_DURATION = re2.compile(r"[-+]?([0-9]*(\.[0-9]*)?[a-z]+)+")


@dataclass(frozen=True, order=True)
class Quantity:
    nanos: int


@dataclass(frozen=True)
class Optional:
    present: bool
    value: Any = None


def quantity(text: str) -> Quantity:
    return Quantity(nanos(str(_text(text))))


def semver(text: str, normalize: bool = False) -> Version:
    if normalize:
        core, rest = re.findall(r"(?s)^v?([^-+]*)(.*)$", text)[0]
        text = ".".join(re.sub(r"^0+(?=\d)", "", part) for part in core.split(".")) + rest
    return Version.parse(str(_text(text)), optional_minor_and_patch=bool(normalize))


def to_cel(value: Any) -> Any:
    """A plain Python value as cel-python's type for it."""
    if type(value) is list:
        return ListType(map(to_cel, paced(value)))
    wrap = {bool: BoolType, int: IntType, float: DoubleType, str: StringType}.get(type(value))
    return wrap(value) if wrap else value


def _plain(value: Any) -> tuple[str, Any]:
    """A value's family and its Python form. Values of different families are unequal and have no order."""
    for sort, family, plain in ((BoolType, "bool", bool), (int, "number", int), (float, "number", float)):
        if isinstance(value, sort):
            return family, plain(value)
    if isinstance(value, str):
        return "string", str(value)
    if isinstance(value, list):
        return "list", [_plain(each) for each in paced(value)]
    if isinstance(value, Mapping):
        return "map", {_plain(key): _plain(value[key]) for key in value}
    return type(value).__name__, value


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, Quantity | Version):
        return _compare(left, right) == 0
    return _plain(left) == _plain(right)


def _compare(left: Any, right: Any) -> int:
    (family, one), (other_family, other) = _plain(left), _plain(right)
    if family != other_family or family in ("list", "map"):
        raise TypeError(f"cannot compare a {family.lower()} with a {other_family.lower()}")
    return int(one > other) - int(one < other)


def _within(item: Any, container: Any) -> bool:
    if isinstance(container, Mapping):
        return item in container
    if not isinstance(container, list):
        raise TypeError("`in` needs a list or a map")
    check_time()
    if isinstance(item, str):  # the usual case, a long list of names, at C's speed
        return True in map(str(item).__eq__, container)
    return any(_equal(item, each) for each in paced(container))


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("expected a string")
    return value


def _parses(parse: Callable[..., object]) -> Callable[..., bool]:
    def check(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check


def _billionths(value: Any) -> int:
    return value.nanos if isinstance(value, Quantity) else int(operator.index(value)) * NANO


def _is_integer(value: Quantity) -> bool:
    return value.nanos % NANO == 0 and abs(value.nanos) < 2**63 * NANO


def _as_integer(value: Quantity) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return value.nanos // NANO


def _replace(text: str, old: str, new: str, count: int = -1) -> str:
    if len(text) + text.count(old) * len(new) > _LONGEST_STRING:
        raise ValueError("the string would be too long")
    return text.replace(old, new, count)


def _join(parts: list[str], separator: str = "") -> str:
    if len(parts) * len(separator) + sum(map(len, parts)) > _LONGEST_STRING:
        raise ValueError("the string would be too long")
    return separator.join(parts)


def _split(text: str, separator: str, count: int = -1) -> list[str]:
    if count == 0:
        return []
    if separator:
        return text.split(separator, max(int(count) - 1, -1))
    return [*text[: count - 1], text[count - 1 :]] if 0 < count < len(text) else list(text)


def _substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else int(end)
    if not 0 <= int(start) <= end <= len(text):
        raise ValueError("index out of range")
    return _text(text)[start:end]


def _index_of(whole: Any, part: Any, start: int = 0) -> int:
    if isinstance(whole, list):
        return next((index for index, each in enumerate(paced(whole)) if _equal(each, part)), -1)
    return _text(whole).find(part, start)


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = _REGEX_BYTES
    try:
        regex = re2.compile(str(_text(pattern)), options)
    except re2.error:
        raise ValueError(f"{str(pattern)!r} is not a regular expression, or is too large") from None
    if regex.programsize * len(_text(text)) > _MOST_REGEX_STEPS:
        raise ValueError("the regular expression is too costly for a string this long")
    found = [each.group() for each in paced(regex.finditer(str(text)))]
    return found if most < 0 else found[:most]


def _duration(value: Any) -> DurationType:
    # The library's own check takes exponential time to refuse a string.
    if isinstance(value, str) and (len(value) > _LONGEST_DURATION or not _DURATION.fullmatch(str(value))):
        raise ValueError("invalid duration")
    return DurationType(value)


def _value(optional: Optional) -> Any:
    if not optional.present:
        raise ValueError("optional.none() dereference")
    return optional.value


def _strict(function: Callable[..., Any]) -> Callable[..., Any]:
    """Passes errors on, and keeps the words of a new one, which the library would replace."""

    def call(*arguments: Any) -> Any:
        for each in arguments:
            if isinstance(each, CELEvalError):
                return each
        try:
            return to_cel(function(*arguments))
        except (TypeError, ValueError) as error:
            return CELEvalError(str(error))

    return call


_PLAIN: dict[str, Callable[..., Any]] = {
    "_==_": _equal,
    "_!=_": lambda left, right: not _equal(left, right),
    "_<_": lambda left, right: _compare(left, right) < 0,
    "_<=_": lambda left, right: _compare(left, right) <= 0,
    "_>_": lambda left, right: _compare(left, right) > 0,
    "_>=_": lambda left, right: _compare(left, right) >= 0,
    "_in_": _within,
    "compareTo": _compare,
    "isLessThan": lambda left, right: _compare(left, right) < 0,
    "isGreaterThan": lambda left, right: _compare(left, right) > 0,
    "duration": _duration,
    "quantity": quantity,
    "isQuantity": _parses(quantity),
    "sign": lambda value: _compare(value, Quantity(0)),
    "isInteger": _is_integer,
    "asInteger": _as_integer,
    "asApproximateFloat": lambda value: value.nanos / NANO,
    "add": lambda left, right: Quantity(left.nanos + _billionths(right)),
    "sub": lambda left, right: Quantity(left.nanos - _billionths(right)),
    "semver": semver,
    "isSemver": _parses(semver),
    "major": lambda version: version.major,
    "minor": lambda version: version.minor,
    "patch": lambda version: version.patch,
    "lowerAscii": lambda text: text.translate(str.maketrans(ascii_uppercase, ascii_lowercase)),
    "upperAscii": lambda text: text.translate(str.maketrans(ascii_lowercase, ascii_uppercase)),
    "trim": lambda text: text.strip(),
    "charAt": lambda text, index: _substring(text, index)[:1],
    "substring": _substring,
    "indexOf": _index_of,
    "replace": _replace,
    "split": _split,
    "join": _join,
    "matches": lambda text, pattern: bool(_find_all(text, pattern)),
    "find": lambda text, pattern: next(iter(_find_all(text, pattern)), ""),
    "findAll": _find_all,
    "sum": lambda values: sum(_plain(each)[1] for each in paced(values)),
    "min": min,
    "max": max,
    "sets.contains": lambda whole, part: all(_within(each, whole) for each in part),
    "sets.intersects": lambda one, other: any(_within(each, one) for each in other),
    "hasValue": lambda optional: optional.present,
    "value": _value,
    "orValue": lambda optional, default: optional.value if optional.present else default,
}

FUNCTIONS: dict[str, Callable[..., Any]] = {name: _strict(each) for name, each in _PLAIN.items()}
