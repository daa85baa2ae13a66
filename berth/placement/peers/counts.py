"""Counts by node of the placed pods that match a selector, and of the terms that placed pods have."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.model.base import Slim
from berth.model.hold import Hold
from berth.model.kinds import NAMESPACES, Kind
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, request_of
from berth.model.shape import Shape
from berth.placement.arrays import Tally
from berth.placement.bookings.index import Slots
from berth.placement.peers.query import (
    Label,
    LabelIndex,
    Query,
    QueryIndex,
    has_many_labels,
    labels_of,
    namespace_keys_of,
)
from berth.placement.peers.terms import Term, has_terms, terms_of
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import check_time, paced, uncharged

MOST_COUNTS = 2048
IDLE_CHANGES = 10_000
"""A count that nobody asked for during this many changes of holds is dropped.

A change counts for more if it is tested against many queries, so costly counts go sooner.
"""
_SIZE_OF_A_CHANGE = 8
_MOST_UNINDEXED = 512
_MANY_LABELS: Label = ("", "many")
"""Where a pod with too many labels is filed. Every count looks there."""


class CountKey(NamedTuple):
    query: Query
    with_terminating: bool
    bookings: frozenset[str] | None
    """The requests whose slots count. None for all."""

    def admits(self, terminating: bool, booking: str) -> bool:
        return (self.with_terminating or not terminating) and (
            not booking or self.bookings is None or booking in self.bookings
        )


@dataclass(eq=False, slots=True)
class _PodGroup:
    """The placed pods of one shape."""

    shape: Shape
    terminating: bool
    booking: str
    """The request's UID, if they are slots."""
    rows: dict[int, int] = field(default_factory=dict)


class PodCounts(View):
    """Counts the placed pods that match a query, on each node.

    A count begins when it is first asked for, from an index of pods by label, and then follows the holds.
    It is dropped when its last pod leaves or nobody has asked for a while, so memory follows what is in use.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.tallies: dict[CountKey, Tally] = {}
        self._keys = QueryIndex[CountKey]()
        self._groups: dict[tuple[str, bool, str], _PodGroup] = {}
        self._bookings = Counter[str]()
        self._by_label = LabelIndex[_PodGroup]()
        self._unindexed: set[_PodGroup] = set()
        """Groups not yet in that index. Those that a what-if adds mostly go again before it is read."""
        self._asked: set[CountKey] = set()
        self._changes = 0
        self._last_shape = ""
        self._by_labels: list[CountKey] = []
        """The keys whose selectors match that shape."""

    def count(self, query: Query, *, with_terminating: bool, attracting: Pod | None = None) -> Tally:
        """Slots count as pods. Given the pod that they are `attracting`, only those of its own booking do."""
        check_time()
        own = self.snapshot.view(Slots).bookings_of(attracting) if attracting and self._bookings else None
        key = CountKey(query, with_terminating, None if own and self._bookings.keys() <= own else own)
        tally = self.tallies.get(key) or self._begin(key)
        self._asked.add(key)
        return tally

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        shape, terminating = hold.pod.shape, hold.pod.terminating
        booking = request_of(hold.id) if hold.id.startswith(OPEN) else ""
        self._file(shape, terminating, booking, row, sign)
        if (shape_key := self._keys.key_of(shape)) != self._last_shape:  # alike pods come in runs
            near = list(self._keys.near(shape))
            self._last_shape = shape_key
            self._changes += sum(query.size for _, query in near) // _SIZE_OF_A_CHANGE
            self._by_labels = [key for key, query in near if query.selector.matches(shape.labels)]
        namespaces = self.snapshot.objects(NAMESPACES)
        self._changes += 1 + len(self._by_labels) // _SIZE_OF_A_CHANGE
        for key in self._by_labels:
            counted = key.admits(terminating, booking)
            if counted and key.query.reaches(shape.namespace, namespaces):
                tally = self.tallies[key]
                tally.add(row, sign)
                if not tally.total:
                    self._drop(key)
        if self._changes >= IDLE_CHANGES:
            self._changes = 0
            for key in self.tallies.keys() - self._asked:
                self._drop(key)
            self._asked.clear()

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is NAMESPACES:
            for stale in [each for each in self.tallies if each.query.selects_namespaces]:
                self._drop(stale)

    def _file(self, shape: Shape, terminating: bool, booking: str, row: int, sign: int) -> None:
        group = self._groups.get(identity := (shape.key, terminating, booking))
        if group is None:
            group = self._groups[identity] = _PodGroup(shape, terminating, booking)
            self._unindexed.add(group)
            if len(self._unindexed) > _MOST_UNINDEXED:
                self._index_groups()
        if booking:
            self._bookings[booking] += sign
            if not self._bookings[booking]:
                del self._bookings[booking]
        if left := group.rows.pop(row, 0) + sign:
            group.rows[row] = left
        if group.rows:
            return
        del self._groups[identity]
        if group in self._unindexed:
            self._unindexed.remove(group)
        else:
            self._by_label.remove(namespace_keys_of(shape), _filed_under(shape), group)

    def _index_groups(self) -> None:
        while self._unindexed:
            group = self._unindexed.pop()
            self._by_label.add(namespace_keys_of(group.shape), _filed_under(group.shape), group)

    def _begin(self, key: CountKey) -> Tally:
        with uncharged():
            self._index_groups()
        query, namespaces = key.query, self.snapshot.objects(NAMESPACES)
        tally = Tally(self.snapshot.nodes.size)
        for bucket in self._by_label.at(
            query.namespace_keys(), [*self._by_label.rarest_anchor(query), _MANY_LABELS]
        ):
            for group in paced(bucket):
                counted = key.admits(group.terminating, group.booking)
                if counted and query.matches(group.shape, namespaces):
                    for row, count in group.rows.items():
                        tally.add(row, count)
        if len(self.tallies) >= MOST_COUNTS:
            self._drop(next(iter(self.tallies)))
        self.tallies[key] = tally  # only now, as the counting may be interrupted
        self._keys.add(key, query)
        self._last_shape = ""
        return tally

    def _drop(self, key: CountKey) -> None:
        del self.tallies[key]
        self._keys.remove(key)
        self._asked.discard(key)
        self._last_shape = ""


def _filed_under(shape: Shape) -> list[Label]:
    return [_MANY_LABELS] if has_many_labels(shape) else labels_of(shape)


class TermCounts:
    """Equal terms share a count, which goes with its last pod. A pod pays only for those that match it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.tallies: dict[Term, Tally] = {}
        self._snapshot = snapshot
        self._index = QueryIndex[Term]()

    def add(self, terms: Iterable[Term], row: int, sign: int) -> None:
        for term in terms:
            tally = self.tallies.get(term)
            if tally is None:
                tally = self.tallies[term] = Tally(self._snapshot.nodes.size)
                self._index.add(term, term.query)
            tally.add(row, sign)
            if not tally.total:
                del self.tallies[term]
                self._index.remove(term)

    def matching(self, shape: Shape) -> list[tuple[Term, Tally]]:
        """Each term that matches the shape, and where the pods that have it are."""
        terms = self._index.matching(shape, self._snapshot.objects(NAMESPACES))
        return [(term, self.tallies[term]) for term in terms]


class ExistingTerms(View):
    """The affinity terms of placed pods, which also bear on pods that have no terms of their own."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.repelling = TermCounts(snapshot)
        self.scoring = TermCounts(snapshot)

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        if has_terms(hold.pod.shape):
            terms = terms_of(hold.pod.shape)
            self.repelling.add(terms.repelling, row, sign)
            scoring = terms.preferred + terms.attracting
            if hold.id.startswith(OPEN):  # a slot draws no pod to it, as its own may never come
                scoring = tuple(term for term in scoring if term.weight < 0)
            self.scoring.add(scoring, row, sign)
