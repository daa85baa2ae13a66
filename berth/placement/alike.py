"""Which pending pods are alike: those whose shapes differ only in labels that nothing reads.

A pod's label is read if a plugin declares it, or if it is in a selector that bears on the pod: one of its
own, that of a Service or controller in its namespace, or a term of a placed or nominated pod. A budget
selects only among placed pods, and those keep all their labels.

A group's name has the keys of the labels that it leaves out. So it changes for every member at once when
one of those comes to be read, and a review of the first member notices it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import orjson

from berth.model.base import Slim
from berth.model.hold import Hold
from berth.model.kinds import KINDS, Kind
from berth.model.pod import Pod
from berth.model.selectors import Selector
from berth.model.shape import Shape, digest, per_shape
from berth.model.workload import Workload
from berth.placement.bookings.index import Slots
from berth.placement.peers.default_spread import SELECTING_KINDS
from berth.placement.peers.query import ANY_NAMESPACE
from berth.placement.peers.terms import has_terms, terms_of
from berth.placement.registry import plugins
from berth.placement.snapshot import Snapshot, View

_MOST_REMEMBERED = 1024

Reading = tuple[str, str]
"""A namespace, and the key of a label that a selector reads there."""


class Likeness(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._readers = Counter[Reading]()
        self._carriers = Counter[str]()
        """How many holds have each common shape that has terms."""
        self._names: dict[str, str] = {}
        self._declared = {key for parts in plugins().values() for part in parts for key in part.labels}
        for kind in map(KINDS.__getitem__, SELECTING_KINDS):
            for key, workload in snapshot.objects(kind).items():
                self.object_changed(kind, key, None, workload)
        for hold in snapshot.nominations.values():
            self.hold_changed(hold, 0, +1)

    def name_of(self, pod: Pod) -> str:
        shape = pod.shape
        if shape.ticket:  # a consumer prefers the slots whose labels it has
            return self._name(shape, self._slot_labels(pod))
        if (name := self._names.get(shape.key)) is None:
            if len(self._names) >= _MOST_REMEMBERED:
                self._names.clear()
            name = self._names[shape.key] = self._name(shape, ())
        return name

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        if not has_terms(hold.pod.shape):
            return
        common = hold.pod.shape.common
        before = self._carriers.pop(common.key, 0)
        if before + sign:
            self._carriers[common.key] = before + sign
        if not (before and before + sign):
            self._count(_read_by_terms(common), sign)

    nomination_changed = hold_changed

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        for each, sign in ((old, -1), (new, +1)):
            if isinstance(each, Workload):
                self._count(((each.namespace, label) for label in _keys(each.selector)), sign)

    def _count(self, readings: Iterable[Reading], sign: int) -> None:
        for reading in readings:
            before = self._readers.pop(reading, 0)
            if before + sign:
                self._readers[reading] = before + sign
            if not (before and before + sign):
                self._names.clear()

    def _name(self, shape: Shape, also_read: Iterable[str]) -> str:
        read = {*also_read, *_read_by_itself(shape.common), *self._declared}
        readers, namespace = self._readers, shape.namespace
        labels = [
            (key, value)
            if key in read or (namespace, key) in readers or (ANY_NAMESPACE, key) in readers
            else key
            for key, value in sorted(shape.labels.items())
        ]
        return digest(_unlabelled_key(shape.common), labels).hex()

    def _slot_labels(self, pod: Pod) -> Iterator[str]:
        slots = self.snapshot.view(Slots)
        for uid in slots.bookings_of(pod):
            for of_one_set in slots.by_request.get(uid, {}).values():
                yield from next(iter(of_one_set.values())).pod.shape.labels


def _keys(selector: Selector | None) -> list[str]:
    return [each.key for each in selector.match_expressions] if selector else []


@per_shape
def _unlabelled_key(shape: Shape) -> str:
    return digest(orjson.loads(shape.text) | {"labels": None}).hex()


@per_shape
def _read_by_terms(shape: Shape) -> frozenset[Reading]:
    terms = terms_of(shape)
    return frozenset(
        (namespace, key)
        for term in terms.attracting + terms.repelling + terms.preferred
        for namespace in term.query.namespace_keys()
        for key in _keys(term.query.selector)
    )


@per_shape
def _read_by_itself(shape: Shape) -> frozenset[str]:
    keys = {key for _, key in _read_by_terms(shape)} if has_terms(shape) else set()
    for constraint in shape.topology_spread_constraints:
        keys.update(_keys(constraint.label_selector), constraint.match_label_keys)
    return frozenset(keys)
