"""The part of the rule contract for things that a rule hands out one by one, such as devices.

A node's totals say nothing of those. So preemption and kept room ask the rule's `Stock` what an eviction
would free, what a nomination keeps, and which nodes are nearest to having enough.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from berth.model.base import Slim
from berth.model.hold import Hold
from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.placement.arrays import Scores
from berth.placement.snapshot import Snapshot


class Leftover(NamedTuple):
    """An object that keeps something for pods, until a controller sees that they have all gone."""

    kind: Kind[Any]
    key: str
    users: frozenset[str]
    """Their UIDs."""
    now: Slim
    released: Slim | None
    """What it becomes then."""


class Supply(NamedTuple):
    """Estimates of how many pods of one sort each node has enough for. Infinity stands for unknown."""

    sort: Hashable
    """Equal for pods that ask for the same."""
    free: Scores
    """With what is free now. A fraction says how near the node is to taking one more pod."""
    most: Scores
    """If nothing were taken. It may be too high."""


class Stock(ABC):
    key: ClassVar[str]
    """Its entry in `Hold.takes`. That is a list, so that the entries of several pods can be joined."""

    @abstractmethod
    def leftovers(self, snapshot: Snapshot, uid: str) -> Iterable[Leftover]:
        """What outlasts the hold of the pod with this UID, which may be gone already."""

    @abstractmethod
    def departed(self, snapshot: Snapshot) -> Iterable[str]:
        """The UIDs of those that have leftovers and no hold."""

    @abstractmethod
    def kept(self, snapshot: Snapshot, hold: Hold) -> list[Any]:
        """What a nomination keeps of the hold's entry: the same things, tied to no object."""

    @abstractmethod
    def supply(self, snapshot: Snapshot, pod: Pod) -> Supply:
        """For a pod that has passed `pre_filter`."""

    @abstractmethod
    def least_used(self, snapshot: Snapshot, row: int) -> Mapping[str, Any]:
        """For `Rule.reserve`: a preference for those of the node's things that are nearest to free."""
