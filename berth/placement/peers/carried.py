"""The terms that placed pods carry, which bear on newcomers that have no terms of their own.

Equal terms share one count, which goes with its last pod. A newcomer pays only for the terms that match it.
"""

from collections.abc import Iterable

from berth.model.hold import Hold
from berth.model.kinds import NAMESPACES
from berth.model.requests.booking import OPEN
from berth.model.shape import Shape
from berth.placement.peers.index import QueryIndex
from berth.placement.peers.terms import Term, has_terms, terms_of
from berth.placement.snapshot import Snapshot, View
from berth.placement.tally import Tally


class Carriers:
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

    def aimed_at(self, shape: Shape) -> list[tuple[Term, Tally]]:
        """Each term that matches the shape, and where the pods that carry it are."""
        terms = self._index.matching(shape, self._snapshot.objects(NAMESPACES))
        return [(term, self.tallies[term]) for term in terms]


class CarriedTerms(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.repelling = Carriers(snapshot)
        self.scoring = Carriers(snapshot)

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        if has_terms(hold.pod.shape):
            terms = terms_of(hold.pod.shape)
            self.repelling.add(terms.repelling, row, sign)
            scoring = terms.preferred + terms.attracting
            if hold.id.startswith(OPEN):  # a slot draws no pod to it, as its own may never come
                scoring = tuple(term for term in scoring if term.weight < 0)
            self.scoring.add(scoring, row, sign)
