"""Dictionaries of collections that forget a key once its collection is empty."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Generic, TypeVar

Key = TypeVar("Key")
Member = TypeVar("Member")
Value = TypeVar("Value")


class Index(Generic[Key, Member, Value]):
    def __init__(self) -> None:
        self._members: dict[Key, dict[Member, Value]] = {}

    def set(self, key: Key, member: Member, value: Value | None) -> None:
        """None removes the member."""
        members = self._members.setdefault(key, {})
        if value is not None:
            members[member] = value
            return
        members.pop(member, None)
        if not members:
            del self._members[key]

    def members(self, key: Key) -> Mapping[Member, Value]:
        return self._members.get(key, {})

    def values(self, key: Key) -> Collection[Value]:
        return self._members.get(key, {}).values()


class Bags(Generic[Key, Member]):
    """How many times each member was added under each key."""

    def __init__(self) -> None:
        self._counts: dict[Key, Counter[Member]] = {}

    def add(self, key: Key, member: Member, times: int) -> None:
        counts = self._counts.setdefault(key, Counter())
        counts[member] += times
        if not counts[member]:
            del counts[member]
            if not counts:
                del self._counts[key]

    def members(self, key: Key) -> Collection[Member]:
        return self._counts.get(key, ())
