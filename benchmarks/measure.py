"""What a benchmark is made of: trials that give figures, and targets judged on their medians."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.clusters import Clusters

Figures = dict[str, float]
"""Each key is a column's title, with its unit."""


@dataclass(frozen=True)
class Options:
    rounds: int = 3
    nodes: int = 5000
    pods: int = 3000
    bound: int = 50_000
    parked: int = 10_000
    churned: int = 100_000
    vms: int = 2000
    seconds: int = 20
    workloads: tuple[str, ...] = ("plain", "spread", "anti-affinity", "indexed", "mixed")
    scenarios: tuple[str, ...] = (
        "services",
        "affinity",
        "preemption",
        "volumes",
        "claims",
        "large-pods",
        "gpus",
    )
    subjects: tuple[str, ...] = ("berth", "release", "kube-scheduler", "ceiling")
    release: str = "30e0e1f"
    workers: tuple[int, ...] = (1, 2, 4, 8)
    trace: Path | None = None
    seeds: int = 10
    cases: tuple[str, ...] = ()
    """Those of `packing`. By default, all."""
    policies: tuple[str, ...] = ("least-stranding", "default", "bin-packing")
    settings: dict[str, str] = field(default_factory=dict)
    """Berth's settings, where they are not the defaults."""


class Trial(NamedTuple):
    case: str
    subject: str
    run: Callable[[], Figures]


class Target(NamedTuple):
    name: str
    value: float | None
    """None if the trials that it rests on were not run."""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return not too_low and (self.at_most is None or self.value <= self.at_most)


class Results:
    """One measure's figures: for each case and subject, each figure's value in each round."""

    def __init__(self) -> None:
        self.rows: dict[tuple[str, str], dict[str, list[float]]] = {}

    def add(self, case: str, subject: str, figures: Figures) -> None:
        row = self.rows.setdefault((case, subject), defaultdict(list))
        for figure, value in figures.items():
            row[figure].append(value)

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(case for case, _ in self.rows))

    def median(self, figure: str, case: str, subject: str = "berth") -> float | None:
        values = self.rows.get((case, subject), {}).get(figure)
        return statistics.median(values) if values else None

    def against(self, other: str, figure: str, case: str) -> float | None:
        """Berth's figure as a multiple of another subject's."""
        return ratio(self.median(figure, case), self.median(figure, case, other))


def ratio(value: float | None, base: float | None) -> float | None:
    return value / base if value is not None and base else None


class Measure(NamedTuple):
    summary: str
    trials: Callable[[Options, Clusters], Iterable[Trial]]
    targets: Callable[[Results], Iterable[Target]] = lambda _: ()
    is_timed: bool = True
    """If not, one round is enough, and its figures are given to one more digit."""
