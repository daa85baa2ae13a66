"""Finds the queries that match a pod from its namespace and labels, without trying them all."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from berth.model.shape import Shape
from berth.placement.peers.query import Label, Namespaces, Query, has_many_labels, homes_of, labels_of
from berth.placement.time_limit import paced

Item = TypeVar("Item", bound=Hashable)


class LabelIndex(Generic[Item]):
    """Items filed by namespace and label. An empty bucket takes no memory."""

    def __init__(self) -> None:
        self.homes: dict[str, dict[Label, set[Item]]] = {}

    def add(self, homes: tuple[str, ...], labels: list[Label], item: Item) -> None:
        for home in homes:
            buckets = self.homes.setdefault(home, {})
            for label in labels:
                buckets.setdefault(label, set()).add(item)

    def remove(self, homes: tuple[str, ...], labels: list[Label], item: Item) -> None:
        for home in homes:
            buckets = self.homes[home]
            for label in labels:
                buckets[label].remove(item)
                if not buckets[label]:
                    del buckets[label]
            if not buckets:
                del self.homes[home]

    def at(self, homes: tuple[str, ...], labels: list[Label]) -> list[set[Item]]:
        return [
            buckets[label]
            for home in homes
            if (buckets := self.homes.get(home))
            for label in labels
            if label in buckets
        ]

    def rarest_anchor(self, query: Query) -> list[Label]:
        """The query's anchor with the fewest items, so that a label that all share does not pile them up."""
        homes = query.homes()
        return min(query.anchors(), key=lambda labels: sum(map(len, self.at(homes, labels))))


class QueryIndex(Generic[Item]):
    """Items, each filed under one query."""

    def __init__(self) -> None:
        self._index = LabelIndex[Item]()
        self._filed: dict[Item, tuple[Query, list[Label]]] = {}
        self._last_shape = ""
        self._by_labels: list[tuple[Item, Query]] = []

    def add(self, item: Item, query: Query) -> None:
        anchor = self._index.rarest_anchor(query)
        self._filed[item] = query, anchor
        self._index.add(query.homes(), anchor, item)
        self._last_shape = ""

    def remove(self, item: Item) -> None:
        query, anchor = self._filed.pop(item)
        self._index.remove(query.homes(), anchor, item)
        self._last_shape = ""

    def matching(self, shape: Shape, namespaces: Namespaces) -> list[Item]:
        if not self._filed:
            return []
        if shape.key != self._last_shape:  # alike pods come in runs
            near = paced(self.near(shape))
            self._by_labels = [(item, query) for item, query in near if query.selector.matches(shape.labels)]
            self._last_shape = shape.key
        return [item for item, query in paced(self._by_labels) if query.reaches(shape.namespace, namespaces)]

    def near(self, shape: Shape) -> Iterator[tuple[Item, Query]]:
        """Those that may match."""
        if not self._filed:
            return iter(())
        buckets: Iterable[Iterable[Item]] = (
            [self._filed] if has_many_labels(shape) else self._index.at(homes_of(shape), labels_of(shape))
        )
        return ((item, self._filed[item][0]) for bucket in buckets for item in bucket)
