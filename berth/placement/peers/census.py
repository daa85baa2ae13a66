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
from berth.model.shape import Shape
from berth.placement.peers.index import QueryIndex, Shelves
from berth.placement.peers.query import Query, homes_of, labels_of
from berth.placement.snapshot import Snapshot, View
from berth.placement.tally import Tally

MOST_COUNTS = 2048
IDLE_CHANGES = 10_000
"""A count that nobody asked for during this many changes of holds is dropped."""


class Question(NamedTuple):
    query: Query
    with_terminating: bool


@dataclass(eq=False, slots=True)
class _Cohort:
    """The placed pods of one shape."""

    shape: Shape
    terminating: bool
    rows: Counter[int] = field(default_factory=Counter)


class Census(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.tallies: dict[Question, Tally] = {}
        self._questions = QueryIndex[Question]()
        self._cohorts: dict[tuple[str, bool], _Cohort] = {}
        self._by_label = Shelves[_Cohort]()
        self._asked: set[Question] = set()
        self._changes = 0

    def count(self, query: Query, *, with_terminating: bool) -> Tally:
        question = Question(query, with_terminating)
        tally = self.tallies.get(question) or self._begin(question)
        self._asked.add(question)
        return tally

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        shape, terminating = hold.pod.shape, hold.pod.terminating
        self._enrol(shape, terminating, row, sign)
        for question in self._questions.matching(shape, self.snapshot.objects(NAMESPACES)):
            if question.with_terminating or not terminating:
                tally = self.tallies[question]
                tally.add(row, sign)
                if not tally.total:
                    self._drop(question)
        self._changes += 1
        if self._changes % IDLE_CHANGES == 0:
            for question in self.tallies.keys() - self._asked:
                self._drop(question)
            self._asked.clear()

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is NAMESPACES:
            for question in [each for each in self.tallies if each.query.selects_namespaces]:
                self._drop(question)

    def _enrol(self, shape: Shape, terminating: bool, row: int, sign: int) -> None:
        cohort = self._cohorts.get((shape.key, terminating))
        if cohort is None:
            cohort = self._cohorts[shape.key, terminating] = _Cohort(shape, terminating)
            self._by_label.add(homes_of(shape), labels_of(shape), cohort)
        cohort.rows[row] += sign
        if not cohort.rows[row]:
            del cohort.rows[row]
        if not cohort.rows:
            del self._cohorts[shape.key, terminating]
            self._by_label.remove(homes_of(shape), labels_of(shape), cohort)

    def _begin(self, question: Question) -> Tally:
        if len(self.tallies) >= MOST_COUNTS:
            self._drop(next(iter(self.tallies)))
        query, namespaces = question.query, self.snapshot.objects(NAMESPACES)
        tally = self.tallies[question] = Tally(self.snapshot.nodes.size)
        self._questions.add(question, query)
        for shelf in self._by_label.at(query.homes(), self._by_label.rarest_anchor(query)):
            for cohort in shelf:
                counted = question.with_terminating or not cohort.terminating
                if counted and query.matches(cohort.shape, namespaces):
                    for row, count in cohort.rows.items():
                        tally.add(row, count)
        return tally

    def _drop(self, question: Question) -> None:
        del self.tallies[question]
        self._questions.remove(question)
        self._asked.discard(question)
