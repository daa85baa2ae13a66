"""Finds the holds that bear on a pod through more than their amounts: ports, volumes, spread or affinity.

It may name too many, which costs only time. All the others can be dealt with as sums.
"""

from collections.abc import Iterator

from berth.model.hold import Hold
from berth.model.kinds import NAMESPACES
from berth.model.shape import Shape
from berth.placement.peers.query import Query
from berth.placement.peers.spreading import hard_constraints
from berth.placement.peers.terms import terms_of
from berth.placement.per_shape import per_shape
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced


class HoldsByShape:
    def __init__(self) -> None:
        self._all: dict[str, dict[str, Hold]] = {}
        self._repelling: dict[str, dict[str, Hold]] = {}

    def __bool__(self) -> bool:
        return bool(self._all)

    def add(self, hold: Hold, sign: int) -> None:
        shape = hold.pod.shape
        alike = self._all.setdefault(shape.key, {})
        if sign > 0:
            alike[hold.id] = hold
            if shape.repels:
                self._repelling[shape.key] = alike
        else:
            del alike[hold.id]
            if not alike:
                del self._all[shape.key]
                self._repelling.pop(shape.key, None)

    def entangled_with(self, snapshot: Snapshot, shape: Shape) -> Iterator[Hold]:
        has_rules = shape.ports or _has_volumes(shape) or _queries(shape)
        for alike in paced((self._all if has_rules else self._repelling).values()):
            if _bears_on(snapshot, next(iter(alike.values())).pod.shape, shape):
                yield from alike.values()


def _bears_on(snapshot: Snapshot, other: Shape, shape: Shape) -> bool:
    namespaces = snapshot.objects(NAMESPACES)
    return (
        not _ports(shape).isdisjoint(_ports(other))
        or (_has_volumes(shape) and _has_volumes(other))
        or any(query.matches(other, namespaces) for query in _queries(shape))
        or (other.repels and any(term.query.matches(shape, namespaces) for term in terms_of(other).repelling))
    )


@per_shape
def _ports(shape: Shape) -> set[int]:
    return {each.port for each in shape.ports}


def _has_volumes(shape: Shape) -> bool:
    return bool(shape.mounts.claims or shape.mounts.disks or shape.mounts.attachables)


@per_shape
def _queries(shape: Shape) -> tuple[Query, ...]:
    """The pods that its hard rules count."""
    terms = terms_of(shape)
    spread = (constraint.peers for constraint in hard_constraints(shape))
    return (*(term.query for term in terms.attracting + terms.repelling), *spread)
