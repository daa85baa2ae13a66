"""A question about pods: are they in these namespaces, and do they carry these labels?"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.model.limits import LABELS
from berth.model.namespace import Namespace
from berth.model.selectors import Selector
from berth.model.shape import Shape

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

    def homes(self) -> tuple[str, ...]:
        """Each matching pod has exactly one of these among its `homes_of`."""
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


def homes_of(shape: Shape) -> tuple[str, str]:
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
