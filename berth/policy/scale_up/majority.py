"""What most of a group's nodes have in common."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def most_have(members: Sequence[Mapping[K, V]], promised: Container[K] = ()) -> dict[K, list[V]]:
    """The keys that over half of them have, each with its values. `promised` breaks a tie."""
    found: defaultdict[K, list[V]] = defaultdict(list)
    for member in members:
        for key, value in member.items():
            found[key].append(value)
    return {
        key: values for key, values in found.items() if 2 * len(values) + (key in promised) > len(members)
    }
