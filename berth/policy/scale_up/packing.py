"""Packs pods onto new nodes of one group, one node after another, and says what that would waste."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from berth.model.hold import HoldState, hold_for
from berth.model.node import HOSTNAME
from berth.model.pod import Pod
from berth.model.requests.booking import PodSet
from berth.placement.arrays import Mask
from berth.placement.bookings.arrivals import ready_nodes
from berth.placement.bookings.domains import sharing_domain
from berth.placement.nominees import copies_fitting
from berth.placement.placer import Placement, Placer, occupy
from berth.policy.scale_up.templates import Template

Waiting = dict[int, list[Pod]]
"""The pods without room, by set."""
Load = dict[int, list[Placement]]
"""What one node takes, by set."""


class Step(NamedTuple):
    cost: tuple[bool, bool, float, int]
    """Whether a kind of device stays idle, whether pods are left over, the idle share, and the nodes."""
    template: Template
    nodes: int
    placements: list[Placement]


class Packer:
    def __init__(self, placer: Placer, template: Template) -> None:
        self.placer, self.snapshot = placer, placer.snapshot
        self.template = template

    def step(
        self, sets: tuple[PodSet, ...], index: int, waiting: Waiting, had: int, most: int
    ) -> Step | None:
        """Adds up to `most` nodes for a set and its group, and fills them up with the other sets.

        Use it inside `what_if`.
        """
        snapshot, template, key = self.snapshot, self.template, sets[index].topology
        group = sharing_domain(sets, index) if key else [index]
        own = [each for each in waiting if each in group]
        others = (each for each in waiting if each not in group and not sets[each].topology)
        left = {each: list(waiting[each]) for each in (*own, *others)}
        is_tied = any(len(waiting.get(each, ())) < sets[each].size for each in group)
        placed: list[Placement] = []
        if key == HOSTNAME:
            most = 0 if is_tied else min(most, 1)
        elif key:
            domain = template.node.labels.get(key)
            if domain is None or (is_tied and domain != sets[index].domain):
                return None
            in_domain = ready_nodes(snapshot) & snapshot.nodes.label(key).among([domain])
            for each in own:
                placed += self._fill(left[each], in_domain)
        names: list[str] = []
        load: Load = {}
        while any(left[each] for each in own) and len(names) < most:
            name = template.add(snapshot, had + len(names))
            load = self._repeat(load, left, name) or {
                each: self._fill(left[each], snapshot.nodes.named([name])) for each in left
            }
            if not any(load[each] for each in own):
                break  # what other sets put on this node is not part of the step
            names.append(name)
            placed += chain.from_iterable(load.values())
        if not names or (key and any(left[each] for each in own)):
            return None
        unused = self._unused(names)
        idles_devices = any("/" in name and share == 1 for name, share in unused.items())
        cost = (idles_devices, bool(left[index]), round(sum(unused.values()), 6), len(names))
        return Step(cost, template, len(names), placed)

    def _fill(self, pods: list[Pod], nodes: Mask) -> list[Placement]:
        """Places as many as fit there, and takes them off the list."""
        most = int(copies_fitting(self.snapshot, pods[0])[nodes].sum()) if pods else 0
        placed = [each for _, each in self.placer.place(pods[:most], nodes) if isinstance(each, Placement)]
        del pods[: len(placed)]
        return placed

    def _repeat(self, load: Load, left: Waiting, node: str) -> Load:
        """Fills the node like the last one, if only sums decided that and enough pods are left."""
        for index, placements in load.items():
            if len(left[index]) < len(placements) or any(each.coupled for each in placements):
                return {}
        again: Load = {}
        for index, placements in load.items():
            pods = left[index][: len(placements)]
            del left[index][: len(placements)]
            again[index] = [Placement(hold_for(pod, node, HoldState.SLOT), False) for pod in pods]
            occupy(self.snapshot, again[index])
        return again

    def _unused(self, names: Sequence[str]) -> dict[str, float]:
        """The share of the nodes' cpu, memory and devices that would be idle."""
        nodes = self.snapshot.nodes.named(names)
        return {
            name: int(self.snapshot.nodes.free(name)[nodes].sum()) / (amount * len(names))
            for name, amount in self.template.node.allocatable.items()
            if amount and (name in ("cpu", "memory") or "/" in name)
        }
