"""Selects pods by namespace and labels, and finds the queries that match a pod without trying them all."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from berth.model.limits import LABELS
from berth.model.namespace import Namespace
from berth.model.selectors import Selector
from berth.model.shape import Shape
from berth.placement.time_limit import paced

Namespaces = Mapping[str, Namespace]
Label = tuple[str, str | None]
"""A label's key and value. None stands for any value."""
ANY_LABELS: Label = ("", None)
ANY_NAMESPACE = ""
_MOST_LISTED = 8
"""A query is filed under each pair of a namespace and a value. A longer list of either is filed as "any"."""


class Scope(NamedTuple):
    """The namespaces that are named or selected."""

    names: tuple[str, ...]
    selector: Selector | None = None

    def includes(self, name: str, namespaces: Namespaces) -> bool:
        if name in self.names:
            return True
        if self.selector is None:
            return False
        known = namespaces.get(name)  # a pod may be heard of before its namespace
        return self.selector.matches(known.labels if known else {"kubernetes.io/metadata.name": name})


@dataclass(frozen=True, slots=True)
class Query:
    """Queries compare by their text, which is quick to hash."""

    text: str
    scopes: tuple[Scope, ...] = field(compare=False)
    """A pod must be in every one."""
    selector: Selector = field(compare=False)

    def matches(self, shape: Shape, namespaces: Namespaces) -> bool:
        return self.selector.matches(shape.labels) and self.reaches(shape.namespace, namespaces)

    def reaches(self, namespace: str, namespaces: Namespaces) -> bool:
        return all(scope.includes(namespace, namespaces) for scope in self.scopes)

    @property
    def selects_namespaces(self) -> bool:
        return any(scope.selector is not None for scope in self.scopes)

    @property
    def size(self) -> int:
        """In proportion to the work of one test."""
        return 1 + len(self.text) // 64

    def namespace_keys(self) -> tuple[str, ...]:
        """Each matching pod has exactly one of these among its `namespace_keys_of`."""
        lists = (scope.names for scope in self.scopes if scope.selector is None)
        return next((names for names in lists if len(names) <= _MOST_LISTED), (ANY_NAMESPACE,))

    def anchors(self) -> list[list[Label]]:
        """Each matching pod has, among its `labels_of`, exactly one label of every list."""
        anchors: list[list[Label]] = [
            [(each.key, value) for value in set(each.values)]
            if 0 < len(each.values) <= _MOST_LISTED
            else [(each.key, None)]
            for each in self.selector.match_expressions
            if each.operator in ("In", "Exists")
        ]
        return anchors or [[ANY_LABELS]]


def namespace_keys_of(shape: Shape) -> tuple[str, str]:
    return shape.namespace, ANY_NAMESPACE


def has_many_labels(shape: Shape) -> bool:
    """Too many to look up one by one. Only a pod that Berth did not place can have them."""
    return len(shape.labels) > LABELS.most


def labels_of(shape: Shape) -> list[Label]:
    return [*shape.labels.items(), *((key, None) for key in shape.labels), ANY_LABELS]


def query_for(scopes: Iterable[Scope], selectors: Iterable[Selector | None]) -> Query:
    """The pods that are in all the scopes and match all the selectors. A null selector matches no pod."""
    scopes, selectors = tuple(scopes), tuple(selectors)
    given = [selector for selector in selectors if selector is not None]
    if len(given) < len(selectors):
        return NOBODY
    distinct = {
        (each.key, each.operator, each.values): each for part in given for each in part.match_expressions
    }
    joined = Selector(match_expressions=tuple(distinct.values()))
    places = [(scope.names, scope.selector and _spelled(scope.selector)) for scope in scopes]
    return Query(repr((places, _spelled(joined))), scopes, joined)


def _spelled(selector: Selector) -> list[tuple[str, str, tuple[str, ...]]]:
    return sorted({(each.key, each.operator, each.values) for each in selector.match_expressions})


NOBODY = Query("", (Scope(()),), Selector())


Item = TypeVar("Item", bound=Hashable)


class LabelIndex(Generic[Item]):
    """Items filed by namespace and label. An empty bucket takes no memory."""

    def __init__(self) -> None:
        self.namespace_keys: dict[str, dict[Label, set[Item]]] = {}

    def add(self, namespace_keys: tuple[str, ...], labels: list[Label], item: Item) -> None:
        for namespace in namespace_keys:
            buckets = self.namespace_keys.setdefault(namespace, {})
            for label in labels:
                buckets.setdefault(label, set()).add(item)

    def remove(self, namespace_keys: tuple[str, ...], labels: list[Label], item: Item) -> None:
        for namespace in namespace_keys:
            buckets = self.namespace_keys[namespace]
            for label in labels:
                buckets[label].remove(item)
                if not buckets[label]:
                    del buckets[label]
            if not buckets:
                del self.namespace_keys[namespace]

    def at(self, namespace_keys: tuple[str, ...], labels: list[Label]) -> list[set[Item]]:
        return [
            buckets[label]
            for namespace in namespace_keys
            if (buckets := self.namespace_keys.get(namespace))
            for label in labels
            if label in buckets
        ]

    def rarest_anchor(self, query: Query) -> list[Label]:
        """The query's anchor with the fewest items, so that a label that all share does not pile them up."""
        namespace_keys = query.namespace_keys()
        return min(query.anchors(), key=lambda labels: sum(map(len, self.at(namespace_keys, labels))))


class QueryIndex(Generic[Item]):
    """Items, each filed under one query."""

    def __init__(self) -> None:
        self._index = LabelIndex[Item]()
        self._filed: dict[Item, tuple[Query, list[Label]]] = {}
        self._keys_read = Counter[str]()
        self._last_shape = ""
        self._by_labels: list[tuple[Item, Query]] = []

    def add(self, item: Item, query: Query) -> None:
        anchor = self._index.rarest_anchor(query)
        self._filed[item] = query, anchor
        self._index.add(query.namespace_keys(), anchor, item)
        self._keys_read.update(each.key for each in query.selector.match_expressions)
        self._last_shape = ""

    def remove(self, item: Item) -> None:
        query, anchor = self._filed.pop(item)
        self._index.remove(query.namespace_keys(), anchor, item)
        for each in query.selector.match_expressions:
            if left := self._keys_read.pop(each.key) - 1:
                self._keys_read[each.key] = left
        self._last_shape = ""

    def key_of(self, shape: Shape) -> str:
        """The same for shapes that these queries cannot tell apart."""
        if shape.origin and self._keys_read.keys().isdisjoint(shape.numbered):
            return shape.origin.key
        return shape.key

    def matching(self, shape: Shape, namespaces: Namespaces) -> list[Item]:
        if not self._filed:
            return []
        if (key := self.key_of(shape)) != self._last_shape:  # alike pods come in runs
            near = paced(self.near(shape))
            self._by_labels = [(item, query) for item, query in near if query.selector.matches(shape.labels)]
            self._last_shape = key
        return [item for item, query in paced(self._by_labels) if query.reaches(shape.namespace, namespaces)]

    def near(self, shape: Shape) -> Iterator[tuple[Item, Query]]:
        """Those that may match."""
        if not self._filed:
            return iter(())
        buckets: Iterable[Iterable[Item]] = (
            [self._filed]
            if has_many_labels(shape)
            else self._index.at(namespace_keys_of(shape), labels_of(shape))
        )
        return ((item, self._filed[item][0]) for bucket in buckets for item in bucket)
