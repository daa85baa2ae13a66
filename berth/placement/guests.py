"""The cluster as Neon's rules see it: without the pods of ignored namespaces, and against a watermark."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from berth.model.guest import RESOURCES
from berth.model.hold import Hold
from berth.model.quantity import Amounts
from berth.placement.arrays import Counts, Mask, Totals
from berth.placement.snapshot import Snapshot, View
from berth.settings import Settings


class _Ignored(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._namespaces: tuple[str, ...] = ()
        self._totals = Totals(snapshot.nodes.size)

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        if hold.pod.namespace in self._namespaces:
            self._totals.add(row, hold.amounts, sign)

    def totals(self, namespaces: tuple[str, ...]) -> Totals:
        if namespaces != self._namespaces:
            self._namespaces, self._totals = namespaces, Totals(self.snapshot.nodes.size)
            for row, holds in self.snapshot.holds_at.items():
                for hold in holds.values():
                    self.hold_changed(hold, row, +1)
        return self._totals


def reserved(snapshot: Snapshot, settings: Settings, resource: str) -> Counts:
    used = snapshot.nodes.used[resource]
    if not settings.ignored_namespaces:
        return used
    return used - snapshot.view(_Ignored).totals(settings.ignored_namespaces)[resource]


def watermarks(snapshot: Snapshot, settings: Settings, resource: str) -> Counts:
    def compute() -> Counts:
        share = Fraction(str(settings.vm_watermark))  # exact, as 0.7 * 90 is not 63 in floats
        totals = snapshot.nodes.allocatable[resource].tolist()
        return np.array([total * share.numerator // share.denominator for total in totals], dtype=np.int64)

    return snapshot.nodes.memo(("watermark", resource, settings.vm_watermark), compute)


def past_watermark(snapshot: Snapshot, settings: Settings) -> Iterator[tuple[int, Amounts]]:
    """The rows past a watermark, each with how far it is past in each resource (below zero if not)."""
    excess = {r: reserved(snapshot, settings, r) - watermarks(snapshot, settings, r) for r in RESOURCES}
    past = np.logical_or.reduce([values > 0 for values in excess.values()]) & snapshot.nodes.present
    for row in past.nonzero()[0].tolist():
        yield row, {resource: int(values[row]) for resource, values in excess.items()}


def stay_below_watermark(snapshot: Snapshot, settings: Settings, added: Amounts) -> Mask:
    below = snapshot.nodes.present.copy()
    for resource in RESOURCES:
        after = reserved(snapshot, settings, resource) + added.get(resource, 0)
        below &= after <= watermarks(snapshot, settings, resource)
    return below
