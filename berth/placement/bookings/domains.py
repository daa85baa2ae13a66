"""Estimates how much of a request each topology domain could hold, so the search tries the right ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from berth.model.pod import Pod
from berth.model.requests.booking import PodSet
from berth.placement.arrays import ABSENT, Counts, Mask, Scores
from berth.placement.filtering import coupling_rules, feasible_later
from berth.placement.nodes import NodeTable
from berth.placement.nominees import copies_fitting
from berth.placement.placer import Placement, Placer
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

_TIGHTEST_TRIED = 8
_UNLIKELY_TRIED = 16


class Need(NamedTuple):
    """The pods of one set that have no room, and the nodes that they may use."""

    pods: Sequence[Pod]
    nodes: Mask | None


Needs = Mapping[int, Need]
"""By set."""


def narrowed(needs: Needs, nodes: Mask) -> Needs:
    return {
        index: Need(need.pods, nodes if need.nodes is None else nodes & need.nodes)
        for index, need in needs.items()
    }


def place(placer: Placer, need: Need) -> list[Placement]:
    """As many of its first pods as fit."""
    return [each for _, each in placer.place(need.pods, need.nodes) if isinstance(each, Placement)]


def copies_on(snapshot: Snapshot, pod: Pod, within: Mask | None) -> Counts:
    """At most how many such pods each node takes."""
    return np.where(feasible_later(snapshot, pod, within), copies_fitting(snapshot, pod), 0)


def group_of(sets: Sequence[PodSet], index: int) -> tuple[str | int, str, str]:
    """The same for the sets that share their domains."""
    pod_set = sets[index]
    name = pod_set.group if pod_set.group and (pod_set.topology or pod_set.preferred) else index
    return name, pod_set.topology, "" if pod_set.topology else pod_set.preferred


def by_group(sets: Sequence[PodSet], needs: Needs) -> list[Needs]:
    """In the order of each group's first set."""
    groups: dict[object, dict[int, Need]] = {}
    for index, need in needs.items():
        groups.setdefault(group_of(sets, index), {})[index] = need
    return list(groups.values())


def sharing_domain(sets: Sequence[PodSet], index: int) -> list[int]:
    own = group_of(sets, index)
    return [each for each in range(len(sets)) if group_of(sets, each) == own]


def with_domains(sets: Sequence[PodSet], chosen: Mapping[int, str]) -> tuple[PodSet, ...]:
    """A domain that one set has, or is given by `chosen`, goes for its whole group."""
    given = {index: each.domain for index, each in enumerate(sets) if each.domain is not None}
    domains = {group_of(sets, index): domain for index, domain in {**chosen, **given}.items()}
    return tuple(
        each._replace(domain=domains.get(group_of(sets, index))) if each.topology else each
        for index, each in enumerate(sets)
    )


class Domains(NamedTuple):
    """The values of one node label, numbered in alphabetical order so that all workers break ties alike."""

    names: Sequence[str]
    numbers: Counts
    """Each node's. A node without the label has the number after the last."""

    @classmethod
    def of(cls, nodes: NodeTable, label: str) -> "Domains":
        def number() -> Domains:
            column = nodes.label(label)
            codes = sorted((str(name), code) for name, code in column.code_of.items() if code != ABSENT)
            numbers = np.full(len(column.code_of), len(codes))
            numbers[[code for _, code in codes]] = np.arange(len(codes))
            return cls([name for name, _ in codes], numbers[column.codes])

        return nodes.memo(("numbered domains", label if label in nodes.label_keys else None), number)

    @classmethod
    def whole_cluster(cls, nodes: NodeTable) -> "Domains":
        return cls([""], np.zeros(nodes.size, dtype=np.int64))

    def nodes_in(self, numbers: Sequence[int] | Counts) -> Mask:
        chosen = np.zeros(len(self.names) + 1, dtype=bool)
        chosen[numbers] = True
        return chosen[self.numbers]

    def around(self, nodes: Mask) -> Mask:
        """All nodes of the domains that these are in."""
        return self.nodes_in(self.numbers[nodes]) & (self.numbers < len(self.names))

    def sums(self, counts: Counts) -> Scores:
        totals = np.bincount(self.numbers, weights=counts, minlength=len(self.names) + 1)
        return totals[:-1].astype(np.float64)


class DomainRoom:
    """For each domain, how many times over it holds the pods."""

    def __init__(self, placer: Placer, domains: Domains, needs: Needs) -> None:
        self._placer, self._domains = placer, domains
        sizes = _by_size(placer.snapshot, needs.values())
        self._at_most = self._times_over(sizes)
        self._likely = np.minimum(self._at_most, self._times_over([self._as_tried(each) for each in sizes]))

    def could_hold_all(self) -> Iterator[int]:
        """The tightest first, which leaves the roomy ones to larger sets. If those fail, the roomiest."""
        possible = np.flatnonzero(self._at_most >= 1)
        by_room = possible[np.argsort(self._likely[possible], kind="stable")]
        is_likely = self._likely[by_room] >= 1
        likely, unlikely = by_room[is_likely].tolist(), by_room[~is_likely].tolist()
        yield from likely[:_TIGHTEST_TRIED]
        yield from reversed(likely[_TIGHTEST_TRIED:])
        yield from reversed(unlikely[-_UNLIKELY_TRIED:])

    def is_too_small(self) -> bool:
        return not (self._at_most >= 1).any()

    def is_likely(self, number: int) -> bool:
        return bool(self._likely[number] >= 1)

    def roomiest(self) -> list[int]:
        """Those to fill, largest first, until the rest should fit in one more. Empty if all are full."""
        by_room = np.argsort(self._likely, kind="stable")[::-1]
        short_of_all = int(np.searchsorted(self._likely[by_room].cumsum(), 1 - 1e-9))
        chosen = by_room[: max(short_of_all, 1)]
        if not self._likely.any():  # no domain has room for a pod of every size
            chosen = np.argsort(-self._any_size, kind="stable")[:1]
        return [int(each) for each in chosen[self._any_size[chosen] > 0]]

    def _times_over(self, sizes: Sequence["_Size"]) -> Scores:
        sums, nodes = self._domains.sums, self._placer.snapshot.nodes
        shares = [sums(each.copies) / each.pods for each in sizes]
        self._any_size: Scores = np.add.reduce(shares)
        if len(sizes) > 1:
            usable, asked = np.logical_or.reduce([each.copies > 0 for each in sizes]), Counter[str]()
            for each in sizes:
                requests = each.sample.pods[0].shape.requests
                asked.update({name: amount * each.pods for name, amount in requests.items()})
            shares += [
                sums(np.maximum(nodes.free(name), 0) * usable) / amount for name, amount in (+asked).items()
            ]
        least: Scores = np.minimum.reduce(shares)
        return least

    def _as_tried(self, size: "_Size") -> "_Size":
        """Ports, anti-affinity or devices may allow fewer on a node than its resources. One node is tried."""
        snapshot, (pods, _) = self._placer.snapshot, size.sample
        most = min(len(pods), int(size.copies.max(initial=0)))
        if most < 2 or not coupling_rules(snapshot, pods[0]):
            return size
        with snapshot.what_if():
            placed = len(
                place(self._placer, Need(pods[:most], snapshot.nodes.only(int(size.copies.argmax()))))
            )
        return size._replace(copies=np.minimum(size.copies, placed)) if 0 < placed < most else size


class _Size(NamedTuple):
    """The sets whose pods request the same."""

    sample: Need
    pods: int
    copies: Counts


def _by_size(snapshot: Snapshot, needs: Iterable[Need]) -> list[_Size]:
    sizes: dict[frozenset[tuple[str, int]], _Size] = {}
    for need in paced(needs):
        copies = copies_on(snapshot, need.pods[0], need.nodes)
        key = frozenset(need.pods[0].shape.requests.items())
        known = sizes.get(key) or _Size(need, 0, copies)
        sizes[key] = _Size(known.sample, known.pods + len(need.pods), np.maximum(known.copies, copies))
    return list(sizes.values())
