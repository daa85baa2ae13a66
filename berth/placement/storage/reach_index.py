"""Sized things that each reach some nodes, such as free volumes, searched for all nodes at once.

A cluster with local disks has volumes by the thousand, each with its own node selector. Those selectors
differ only in the label values that they ask for, so they share a layer, and a search is a join of two
arrays per layer.
"""

from array import array
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from berth.model.selectors import NodeSelector, NodeTerm, Requirement
from berth.placement.arrays import Counts, Mask
from berth.placement.matching import matching_term
from berth.placement.nodes import NodeTable
from berth.placement.time_limit import check_time, paced

Item = TypeVar("Item")

NOTHING = np.iinfo(np.int64).max
"""The pick of a row that no suitable item reaches."""
_MOST_TESTS = 256
_SLACK = 64


class _Form(NamedTuple):
    """A selector's term, less the values of the labels that must have exactly one."""

    keys: tuple[str, ...] = ()
    rest: tuple[Requirement, ...] = ()


class _Layer:
    """The terms of one form. A place is one combination of values for the form's keys."""

    def __init__(self, form: _Form) -> None:
        self._form = form
        self._place_of: dict[tuple[str | None, ...] | None, int] = {}
        self._entries = array("q")
        self._places = array("q")

    def add(self, entry: int, values: tuple[str, ...]) -> None:
        self._entries.append(entry)
        self._places.append(self._place_of.setdefault(values, len(self._place_of)))

    def offers(self, nodes: NodeTable, ranks: Counts) -> Iterator[Counts]:
        """For each row the lowest rank in its place, then the next lowest, and so on without end."""
        ranks, places, place_of_row = (
            ranks[np.array(self._entries)],
            np.array(self._places),
            self._rows(nodes),
        )
        while True:
            lowest = np.full(len(self._place_of) + 1, NOTHING)
            np.minimum.at(lowest, places, ranks)
            yield lowest[place_of_row]
            ranks = np.where(ranks == lowest[places], NOTHING, ranks)

    def _rows(self, nodes: NodeTable) -> Counts:
        (keys, rest), nowhere = self._form, len(self._place_of)

        def compute() -> Counts:
            column = nodes.column(("labels", keys), lambda node: tuple(map(node.labels.get, keys)))
            places = column.measure(lambda values: self._place_of.get(values, nowhere))
            if rest:
                places[~matching_term(nodes, NodeTerm(match_expressions=rest))] = nowhere
            return places

        return nodes.memo((self, nowhere), compute)


class ReachIndex(Generic[Item]):
    """A pick is an item's rank by size, which holds good until the next `put` or `remove`."""

    _order: Counts | None

    def __init__(self) -> None:
        self._clear()

    @property
    def is_empty(self) -> bool:
        return not self._entry_of

    def put(self, key: str, item: Item, size: int, reach: NodeSelector | None) -> None:
        self.remove(key)
        entry = self._entry_of[key] = len(self._items)
        self._items.append((item, reach))
        self._sizes.append(size)
        self._offered.append(True)
        self._order = None
        for form, values in _terms(reach):
            if form not in self._layers:
                self._layers[form] = _Layer(form)
            self._layers[form].add(entry, values)

    def remove(self, key: str) -> None:
        self.offer(key, False)
        self._entry_of.pop(key, None)
        if len(self._items) > 2 * len(self._entry_of) + _SLACK:
            self._compact()

    def offer(self, key: str, offered: bool) -> None:
        """Hides an item from searches, or shows it again."""
        if key in self._entry_of:
            self._offered[self._entry_of[key]] = offered

    def passing(self, name: Hashable, test: Callable[[Item], bool]) -> Mask:
        """Which items pass, for `smallest`. Each is tested once for each `name`."""
        if len(self._results) >= _MOST_TESTS:
            self._results.clear()
        results = self._results.setdefault(name, bytearray())
        for item, _ in paced(self._items[len(results) :]):
            results.append(test(item))
        return np.array(results, dtype=bool)

    def smallest(
        self, nodes: NodeTable, size: int, among: Mask | bool = True, besides: Sequence[Counts] = ()
    ) -> Counts:
        """For each row, the smallest item of at least this size that reaches it and is no earlier pick."""
        order = self._by_size()
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        ranks[~(np.array(self._offered, dtype=bool) & (np.array(self._sizes) >= size) & among)] = NOTHING
        picks: Counts = np.full(nodes.size, NOTHING)
        for layer in self._layers.values():
            offers = layer.offers(nodes, ranks)
            for _ in range(len(besides) + 1):  # each earlier pick rules out at most one offer
                check_time()
                offer = next(offers)
                for earlier in besides:
                    offer[offer == earlier] = NOTHING
                picks = np.minimum(picks, offer)
        return picks

    def sizes(self) -> Counts:
        """By pick."""
        return np.array(self._sizes, dtype=np.int64)[self._by_size()]

    def item(self, pick: int) -> Item:
        return self._items[int(self._by_size()[pick])][0]

    def _by_size(self) -> Counts:
        if self._order is None:
            self._order = np.argsort(np.array(self._sizes), kind="stable")
        return self._order

    def _clear(self) -> None:
        self._entry_of: dict[str, int] = {}
        self._items: list[tuple[Item, NodeSelector | None]] = []
        self._sizes = array("q")
        self._offered = bytearray()
        self._layers: dict[_Form, _Layer] = {}
        self._results: dict[Hashable, bytearray] = {}
        self._order = None

    def _compact(self) -> None:
        entry_of, items, sizes, offered = self._entry_of, self._items, self._sizes, self._offered
        self._clear()
        for key, entry in entry_of.items():
            item, reach = items[entry]
            self.put(key, item, sizes[entry], reach)
            self.offer(key, bool(offered[entry]))


def _terms(reach: NodeSelector | None) -> Iterator[tuple[_Form, tuple[str, ...]]]:
    if reach is None:
        yield _Form(), ()
        return
    for term in reach.node_selector_terms:
        exact = [each for each in term.match_expressions if each.operator == "In" and len(each.values) == 1]
        rest = tuple(each for each in term.match_expressions if each not in exact)
        if exact or rest:
            yield _Form(tuple(each.key for each in exact), rest), tuple(each.values[0] for each in exact)
