"""Counts the sizes of the pods that ask for one scarce resource: placed, booked and waiting ones."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.model.claims import ResourceClaim
from berth.model.kinds import CLAIMS, WAITERS
from berth.model.pod import Pod
from berth.model.quantity import Amounts
from berth.model.shape import Shape, digest, per_shape
from berth.model.waiter import Waiter
from berth.placement.devices.table import DeviceTable, Request
from berth.placement.matching import wants_digest
from berth.placement.snapshot import Snapshot

_MOST_EXACT = 48
_MOST_MERGED = 24


@dataclass(frozen=True)
class Where:
    """The nodes that a pod selects and tolerates."""

    key: bytes
    shape: Shape = field(compare=False)


class Size(NamedTuple):
    cpu: int
    memory: int
    devices: int
    request: Request | None = None
    """What its claim asks of each device. None for whole units of an extended resource."""
    where: Where | None = None
    """None is anywhere."""


class Census:
    """It is told of each change at once, and reads the changed pods only when it is asked."""

    def __init__(self, snapshot: Snapshot, names: Sequence[str]) -> None:
        """`names` are the extended resources by which a pod can ask for it."""
        self._names = names
        self._counts = Counter[Size]()
        self._size_of: dict[Hashable, Size] = {}
        self._unread: dict[Hashable, object] = {}
        self._last_counts = Counter[Size]()
        """The counts when `usual` was last called."""
        self.drift = 0
        """By how many pods the counts have come to differ from those."""
        for hold in snapshot.holds.values():
            self.note(hold.id, hold.pod)
        for kind in (WAITERS, CLAIMS):
            for key, each in snapshot.objects(kind).items():
                self.note((kind.name, key), each)

    @property
    def total(self) -> int:
        return len(self._size_of)

    def units_in(self, amounts: Amounts) -> int:
        return sum(amounts.get(name, 0) for name in self._names)

    def note(self, key: Hashable, asker: object) -> None:
        """Under this key there is now a pod, a parked group, a claim, or nothing."""
        if key in self._size_of or self._may_ask(asker):
            self._unread[key] = asker
        elif self._unread:
            self._unread.pop(key, None)

    def update(self, table: DeviceTable | None) -> None:
        while self._unread:
            key, asker = self._unread.popitem()
            if old := self._size_of.pop(key, None):
                self._count(old, -1)
            if new := self._read(asker, table):
                self._size_of[key] = new
                self._count(new, +1)

    def usual(self) -> dict[Size, int]:
        """The commonest sizes, and how many pods have each. Rare ones are merged by their mean."""
        self._last_counts, self.drift = self._counts.copy(), 0
        ranked = sorted(self._counts.items(), key=lambda each: (-each[1], each[0][:3]))
        rare: dict[Size, list[tuple[Size, int]]] = {}
        for size, pods in ranked[_MOST_EXACT:]:
            rare.setdefault(size._replace(cpu=0, memory=0), []).append((size, pods))
        merged = sorted(map(_mean, rare.values()), key=lambda each: -each[1] * each[0].devices)
        return Counter(dict(ranked[:_MOST_EXACT])) + Counter(dict(merged[:_MOST_MERGED]))

    def _may_ask(self, asker: object) -> bool:
        if isinstance(asker, Pod):
            return bool(asker.shape.claims) or not asker.shape.requests.keys().isdisjoint(self._names)
        return isinstance(asker, Waiter) or (isinstance(asker, ResourceClaim) and not asker.allocated)

    def _read(self, asker: object, table: DeviceTable | None) -> Size | None:
        amounts: Amounts = {}
        requests, where = list[Request](), None
        match asker:
            case Pod(shape=shape):
                amounts, where = shape.requests, _where(shape)
                requests = table.requests_of(asker) if table else []
            case Waiter(wants=wants):
                amounts = wants.needs
            case ResourceClaim(allocated=False, spec=spec) if table:
                requests = table.requests_in(spec)
        devices = self.units_in(amounts) + (sum(map(table.count_of, requests)) if table else 0)
        cpu, memory = amounts.get("cpu", 0), amounts.get("memory", 0)
        return Size(cpu, memory, devices, requests[0] if requests else None, where) if devices else None

    def _count(self, size: Size, sign: int) -> None:
        gap = self._counts[size] - self._last_counts[size]
        self.drift += abs(gap + sign) - abs(gap)
        self._counts[size] += sign
        if not self._counts[size]:
            del self._counts[size]


def _mean(sizes: list[tuple[Size, int]]) -> tuple[Size, int]:
    total = sum(pods for _, pods in sizes)
    cpu = sum(size.cpu * pods for size, pods in sizes) // total
    memory = sum(size.memory * pods for size, pods in sizes) // total
    return sizes[0][0]._replace(cpu=cpu, memory=memory), total


@per_shape
def _where(shape: Shape) -> Where:
    return Where(wants_digest(shape) + digest(shape.tolerations), shape)
