"""Counts the placed pods that match a query, on each node.

A count begins when it is first asked for, from an index of pods by label, and then follows the holds.
It is dropped when its last pod leaves or nobody has asked for a while, so memory follows what is in use.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.model.base import Slim
from berth.model.hold import Hold
from berth.model.kinds import NAMESPACES, Kind
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, request_of
from berth.model.shape import Shape
from berth.placement.bookings.index import Slots
from berth.placement.peers.index import LabelIndex, QueryIndex
from berth.placement.peers.query import Label, Query, has_many_labels, homes_of, labels_of
from berth.placement.snapshot import Snapshot, View
from berth.placement.tally import Tally
from berth.placement.time_limit import check_time, paced

MOST_COUNTS = 2048
IDLE_CHANGES = 10_000
"""A count that nobody asked for during this many changes of holds is dropped.

A change counts for more if it is tested against many queries, so costly counts go sooner.
"""
_SIZE_OF_A_CHANGE = 8
_MANY_LABELS: Label = ("", "many")
"""Where a pod with too many labels is filed. Every count looks there."""


class Question(NamedTuple):
    query: Query
    with_terminating: bool
    bookings: frozenset[str] | None
    """The requests whose slots count. None for all."""

    def admits(self, terminating: bool, booking: str) -> bool:
        return (self.with_terminating or not terminating) and (
            not booking or self.bookings is None or booking in self.bookings
        )


@dataclass(eq=False, slots=True)
class _Cohort:
    """The placed pods of one shape."""

    shape: Shape
    terminating: bool
    booking: str
    """The request's UID, if they are slots."""
    rows: Counter[int] = field(default_factory=Counter)


class Census(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.tallies: dict[Question, Tally] = {}
        self._questions = QueryIndex[Question]()
        self._cohorts: dict[tuple[str, bool, str], _Cohort] = {}
        self._bookings = Counter[str]()
        self._by_label = LabelIndex[_Cohort]()
        self._asked: set[Question] = set()
        self._changes = 0
        self._last_shape = ""
        self._by_labels: list[Question] = []
        """The questions whose selectors match that shape."""

    def count(self, query: Query, *, with_terminating: bool, attracting: Pod | None = None) -> Tally:
        """Slots count as pods. Given the pod that they are `attracting`, only those of its own booking do."""
        check_time()
        own = self.snapshot.view(Slots).bookings_of(attracting) if attracting and self._bookings else None
        question = Question(query, with_terminating, None if own and self._bookings.keys() <= own else own)
        tally = self.tallies.get(question) or self._begin(question)
        self._asked.add(question)
        return tally

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        shape, terminating = hold.pod.shape, hold.pod.terminating
        booking = request_of(hold.id) if hold.id.startswith(OPEN) else ""
        self._enrol(shape, terminating, booking, row, sign)
        if shape.key != self._last_shape:  # alike pods come in runs
            near = list(self._questions.near(shape))
            self._last_shape = shape.key
            self._changes += sum(query.size for _, query in near) // _SIZE_OF_A_CHANGE
            self._by_labels = [question for question, query in near if query.selector.matches(shape.labels)]
        namespaces = self.snapshot.objects(NAMESPACES)
        self._changes += 1 + len(self._by_labels) // _SIZE_OF_A_CHANGE
        for question in self._by_labels:
            counted = question.admits(terminating, booking)
            if counted and question.query.reaches(shape.namespace, namespaces):
                tally = self.tallies[question]
                tally.add(row, sign)
                if not tally.total:
                    self._drop(question)
        if self._changes >= IDLE_CHANGES:
            self._changes = 0
            for question in self.tallies.keys() - self._asked:
                self._drop(question)
            self._asked.clear()

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is NAMESPACES:
            for question in [each for each in self.tallies if each.query.selects_namespaces]:
                self._drop(question)

    def _enrol(self, shape: Shape, terminating: bool, booking: str, row: int, sign: int) -> None:
        cohort = self._cohorts.get(key := (shape.key, terminating, booking))
        if cohort is None:
            cohort = self._cohorts[key] = _Cohort(shape, terminating, booking)
            self._by_label.add(homes_of(shape), _filed_under(shape), cohort)
        if booking:
            self._bookings[booking] += sign
            if not self._bookings[booking]:
                del self._bookings[booking]
        cohort.rows[row] += sign
        if not cohort.rows[row]:
            del cohort.rows[row]
        if not cohort.rows:
            del self._cohorts[key]
            self._by_label.remove(homes_of(shape), _filed_under(shape), cohort)

    def _begin(self, question: Question) -> Tally:
        query, namespaces = question.query, self.snapshot.objects(NAMESPACES)
        tally = Tally(self.snapshot.nodes.size)
        for bucket in self._by_label.at(query.homes(), [*self._by_label.rarest_anchor(query), _MANY_LABELS]):
            for cohort in paced(bucket):
                counted = question.admits(cohort.terminating, cohort.booking)
                if counted and query.matches(cohort.shape, namespaces):
                    for row, count in cohort.rows.items():
                        tally.add(row, count)
        if len(self.tallies) >= MOST_COUNTS:
            self._drop(next(iter(self.tallies)))
        self.tallies[question] = tally  # only now, as the counting may be interrupted
        self._questions.add(question, query)
        self._last_shape = ""
        return tally

    def _drop(self, question: Question) -> None:
        del self.tallies[question]
        self._questions.remove(question)
        self._asked.discard(question)
        self._last_shape = ""


def _filed_under(shape: Shape) -> list[Label]:
    return [_MANY_LABELS] if has_many_labels(shape) else labels_of(shape)
