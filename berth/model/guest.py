"""A guest's size: cpu and memory, in Neon's encodings, and what a node is charged for it."""

from collections.abc import Mapping

import orjson

from berth.model.base import Raw
from berth.model.quantity import LARGEST_AMOUNT, NANO, Amounts, nanos, rounded, spelled

RESOURCES = ("cpu", "memory")
LARGEST_GUEST = {"cpu": 10_000_000, "memory": 2**48}
PLAIN = 1000
"""The overcommit factor 1: factors are held in thousandths."""

_WIRE_NAMES = {"cpu": "vCPUs", "memory": "mem"}


def read_size(fields: object, names: Mapping[str, str] = _WIRE_NAMES) -> Amounts:
    """Reads `{"vCPUs": "250m", "mem": "1Gi"}`. Raises `ValueError` unless both are there and plausible."""
    if not isinstance(fields, dict):
        raise ValueError(f"must be an object with {' and '.join(names.values())}")
    return {
        resource: _plausible(resource, name, _positive(name, fields.get(name)))
        for resource, name in names.items()
    }


def size_text(size: Amounts) -> str:
    """The size, byte for byte as Neon writes it."""
    cpu, memory = size["cpu"], size["memory"]
    fields = {
        "vCPUs": spelled("cpu", cpu) if cpu % 1000 else cpu // 1000,
        "mem": spelled("memory", memory) if memory >= 1024 else memory,
    }
    return orjson.dumps(fields).decode()


def guest_size(guest: Raw, bound: str = "use") -> Amounts:
    """The size of a `spec.guest` at one of its bounds: min, use or max."""
    slots = _positive(f"memorySlots.{bound}", guest["memorySlots"][bound])
    slot_size = _positive("memorySlotSize", guest.get("memorySlotSize", "1Gi"))
    return {
        "cpu": _plausible("cpu", f"cpus.{bound}", _positive(f"cpus.{bound}", guest["cpus"][bound])),
        "memory": _plausible("memory", f"memorySlots.{bound}", slots * slot_size // NANO),
    }


def read_overcommit(fields: Raw) -> Amounts:
    given = {resource: fields[resource] for resource in RESOURCES if fields.get(resource) is not None}
    factors = {name: -(-_positive(name, value) * PLAIN // NANO) for name, value in given.items()}
    if any(factor > 1000 * PLAIN for factor in factors.values()):
        raise ValueError("a factor must be at most 1000")
    return factors


def charge_for(size: Amounts, overcommit: Amounts) -> Amounts:
    return {
        resource: min(value * PLAIN // overcommit.get(resource, PLAIN), LARGEST_AMOUNT)
        for resource, value in size.items()
    }


def _positive(name: str, quantity: object) -> int:
    if isinstance(quantity, bool) or not isinstance(quantity, str | int | float):
        raise ValueError(f"{name} must be a quantity such as 250m, 2 or 1Gi")
    if (value := nanos(quantity)) <= 0:
        raise ValueError(f"{name} must be above zero, not {quantity}")
    return value


def _plausible(resource: str, name: str, billionths: int) -> int:
    if (value := rounded(resource, billionths)) > LARGEST_GUEST[resource]:
        raise ValueError(f"{name} is above the limit of {spelled(resource, LARGEST_GUEST[resource])}")
    return value
