"""Brings a plan up to date with the changes since its snapshot, without going through its pods again.

A large plan takes seconds, and other pods are placed meanwhile. Unless one of those changes bears on a
rule that couples the plan's pods, a slot can only have lost its node or its room. Such slots are placed
again, and all others stay.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from berth.model.base import Slim
from berth.model.cures import PLACED
from berth.model.hold import Hold
from berth.model.kinds import NODES, Kind
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.requests.booking import PodSet, Slot, slot_hold, slot_id, stand_in
from berth.model.requests.request import Request
from berth.model.shape import Shape
from berth.placement.arrays import Counts, Mask, Totals
from berth.placement.bookings.fitting import Fit, bookable, fit
from berth.placement.filtering import coupling_rules, feasible_later
from berth.placement.nominees import HoldsByShape, room_for
from berth.placement.peers.terms import domains_of
from berth.placement.placer import Placement, Placer, occupy
from berth.placement.profile import rules_for
from berth.placement.rule import Rule, Topology
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import check_time


class Basis(NamedTuple):
    """What one pod set was planned under."""

    coupling: tuple[Rule, ...]
    domains: tuple[frozenset[str], ...]
    """Those that each of its topologies compares."""


class Draft(NamedTuple):
    """New slots that have yet to be committed."""

    sets: tuple[PodSet, ...]
    slots: Sequence[Slot]
    """In the order in which they were placed. Those without room come last."""
    places: Mapping[int, Mapping[str, Sequence[int]]] = {}
    """The indices of the slots with room, by set and node."""
    bases: Sequence[Basis] = ()

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        request: Request,
        sets: tuple[PodSet, ...],
        slots: Sequence[Slot],
        placements: Sequence[Placement],
    ) -> Self:
        check_time()
        by_id = {slot_id(request.uid, slot.name): slot for slot in slots}
        ordered = [by_id.pop(each.hold.id) for each in placements] + list(by_id.values())
        return cls(sets, ordered, _places(ordered), _bases(snapshot, request, sets))

    def is_coupled(self, snapshot: Snapshot) -> bool:
        """Whether it rests on more than the nodes' totals, which leave out nominations."""
        row_of, nominated = snapshot.nodes.row_of, snapshot.nominations_at
        return any(
            self.bases[index].coupling or any(row_of[node] in nominated for node in nodes)
            for index, nodes in self.places.items()
        )


class Changes:
    """What has happened to a snapshot since a draft was last valid on it."""

    def __init__(self) -> None:
        self.holds: dict[str, Hold | None] = {}
        """Each as it was before its first change."""
        self.nodes: set[str] = set()
        """Those that came or went, or whose labels or taints changed."""
        self.kinds: set[str] = set()
        self.is_complete = True

    def record(self, snapshot: Snapshot, catch_up: Callable[[], Snapshot]) -> Snapshot:
        recorder = snapshot.view(_Recorder)
        recorder.changes = self
        try:
            snapshot = catch_up()
        finally:
            recorder.changes = None
        self.is_complete &= snapshot.view(_Recorder) is recorder
        return snapshot


class _Recorder(View):
    changes: Changes | None = None

    def hold_changed(self, hold: Hold, row: int, sign: int) -> None:
        if self.changes:
            self.changes.holds.setdefault(hold.id, hold if sign < 0 else None)

    nomination_changed = hold_changed

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if not self.changes:
            return
        if kind is not NODES:
            self.changes.kinds.add(kind.name)
        elif _labels_and_taints(old) != _labels_and_taints(new):
            self.changes.nodes.add(key)


def revised(
    placer: Placer, request: Request, draft: Draft, changes: Changes, within: Mask | None
) -> Draft | None:
    """The draft with its lost slots placed again, or None if it must be planned anew."""
    lost = _lost(placer.snapshot, request, draft, changes, within)
    if not lost:
        return None if lost is None else draft
    with placer.snapshot.what_if():
        moved = _move(placer, request, draft, lost, within)
    if moved is not None:
        return _replacing(draft, moved)
    if not _has_topologies(placer.snapshot, draft) or not (first := min(lost)):
        return None
    # Slots that were valid in one order stay so if the later ones are taken away.
    with placer.snapshot.what_if():
        for slot in draft.slots[:first]:
            check_time()
            placer.snapshot.put_hold(slot_hold(request, draft.sets[slot.set].shape, slot))
        found = fit(placer, request, draft.sets, draft.slots[first:], within)
    if not isinstance(found, Fit):
        return None
    rest = Draft.of(placer.snapshot, request, draft.sets, found.slots, found.placements)
    return _replacing(draft, dict(enumerate(rest.slots, first)))


def trimmed(
    snapshot: Snapshot, request: Request, draft: Draft, changes: Changes, within: Mask | None
) -> Draft | None:
    """The draft with no room for its lost slots, or None if it must be planned anew."""
    lost = _lost(snapshot, request, draft, changes, within)
    if not lost:
        return None if lost is None else draft
    if any(each.topology for each in draft.sets):
        return None  # a set that is short may have to go to another domain
    if _has_topologies(snapshot, draft):
        lost = list(range(min(lost), len(draft.slots)))
    return _replacing(draft, {at: draft.slots[at].without_room() for at in lost})


def _lost(
    snapshot: Snapshot, request: Request, draft: Draft, changes: Changes, within: Mask | None
) -> list[int] | None:
    """The indices of the slots whose nodes no longer take them. None if any slot may be affected."""
    if _bases(snapshot, request, draft.sets) != draft.bases or _bear_on(snapshot, request, changes, draft):
        return None
    lost: list[int] = []
    taken, row_of = Totals(snapshot.nodes.size), snapshot.nodes.row_of
    for index, nodes in draft.places.items():
        check_time()
        pod = _mover(snapshot, request, draft.sets[index])
        feasible = feasible_later(snapshot, pod, bookable(snapshot, draft.sets[index], within))
        requests = pod.shape.requests
        copies = [(room - taken[name]) // requests[name] for name, room in room_for(snapshot, pod).items()]
        most = np.where(feasible, np.maximum(np.minimum.reduce(copies), 0), 0).tolist()
        for node, indices in nodes.items():
            kept = min(len(indices), most[row_of[node]]) if node in row_of else 0
            lost += indices[kept:]
            if kept:
                taken.add(row_of[node], requests, kept)
    return None if lost and _depends_on_order(snapshot, request, draft) else lost


def _bear_on(snapshot: Snapshot, request: Request, changes: Changes, draft: Draft) -> bool:
    """Whether the changes may have altered what a coupling rule says of a slot."""
    rules = {rule for basis in draft.bases for rule in basis.coupling}
    if not rules:
        return False
    if not changes.is_complete or any(rule.cures & changes.kinds for rule in rules):
        return True
    if any(node in nodes for nodes in draft.places.values() for node in changes.nodes):
        return True
    if changes.nodes and _depends_on_order(snapshot, request, draft):
        return True
    changed = HoldsByShape()
    for hold in {hold.pod.shape.key: hold for hold in _changed_holds(snapshot, changes)}.values():
        changed.add(hold, +1)
    pods = (stand_in(request, each.shape, "probe") for each in draft.sets)
    return any(any(changed.affecting(snapshot, pod, rules_for(snapshot, pod.shape))) for pod in pods)


def _depends_on_order(snapshot: Snapshot, request: Request, draft: Draft) -> bool:
    """Whether one slot may be what lets another pass, by a rule other than those that `_move` allows for."""
    movers = (_mover(snapshot, request, each) for each in draft.sets)
    return any(PLACED in rule.cures for pod in movers for rule in coupling_rules(snapshot, pod))


def _changed_holds(snapshot: Snapshot, changes: Changes) -> Iterator[Hold]:
    """Those that came, went or look different to a rule, and those whose node may be in another domain."""
    for hold_id, old in changes.holds.items():
        new = snapshot.holds.get(hold_id) or snapshot.nominations.get(hold_id)
        if _visible(old) != _visible(new):
            yield from filter(None, (old, new))
    for node in changes.nodes:
        for by_row in (snapshot.holds_at, snapshot.nominations_at):
            yield from by_row.get(snapshot.nodes.row_of.get(node, -1), {}).values()


def _move(
    placer: Placer, request: Request, draft: Draft, lost: Sequence[int], within: Mask | None
) -> dict[int, Slot] | None:
    """Finds each lost slot a node that the rules' topologies cannot tell from its old one.

    Such rules depend on the order of placing. This way they say of every slot what they said before.
    """
    snapshot = placer.snapshot
    _occupy_rest(snapshot, request, draft, set(lost))
    movers = tuple(each._replace(shape=_mover(snapshot, request, each).shape) for each in draft.sets)
    traits = _traits(snapshot, draft.sets)
    alike: dict[tuple[int, ...], list[int]] = {}
    for at in lost:
        row = snapshot.nodes.row_of.get(draft.slots[at].node, -1)
        alike.setdefault(tuple(int(each[row]) for each in traits), []).append(at)
    moved: dict[int, Slot] = {}
    for values, indices in alike.items():
        nodes = snapshot.nodes.present if within is None else within
        for trait, value in zip(traits, values, strict=True):
            nodes = nodes & (trait == value)
        found = fit(placer, request, movers, [draft.slots[at] for at in indices], nodes)
        if not isinstance(found, Fit):
            return None
        occupy(snapshot, found.placements)
        moved |= zip(indices, found.slots, strict=True)
    return moved


def _occupy_rest(snapshot: Snapshot, request: Request, draft: Draft, lost: set[int]) -> None:
    """Puts in the slots that stay: where only sums matter, as one hold for each set and node."""
    coupled = {
        index
        for index in draft.places
        if coupling_rules(snapshot, _mover(snapshot, request, draft.sets[index]))
    }
    moves_coupled = any(draft.slots[at].set in coupled for at in lost)
    for index, nodes in draft.places.items():
        shape = draft.sets[index].shape
        for indices in nodes.values():
            check_time()
            kept = [at for at in indices if at not in lost] if indices[-1] in lost else indices
            if moves_coupled:
                for at in kept:
                    snapshot.put_hold(slot_hold(request, shape, draft.slots[at]))
            elif kept:
                amounts = {name: amount * len(kept) for name, amount in shape.requests.items()}
                snapshot.put_hold(slot_hold(request, shape, draft.slots[kept[0]])._replace(amounts=amounts))


def _replacing(draft: Draft, new: Mapping[int, Slot]) -> Draft:
    slots = list(draft.slots)
    places = {index: dict(nodes) for index, nodes in draft.places.items()}
    for index, node in {(slots[at].set, slots[at].node) for at in new if slots[at].node}:
        if kept := [at for at in places[index].pop(node) if at not in new]:
            places[index][node] = kept
    for at, slot in new.items():
        slots[at] = slot
        if slot.node:
            nodes = places.setdefault(slot.set, {})
            nodes[slot.node] = [*nodes.get(slot.node, ()), at]
    return draft._replace(slots=slots, places=places)


def _places(slots: Sequence[Slot]) -> dict[int, dict[str, list[int]]]:
    places: dict[int, dict[str, list[int]]] = {}
    for at, slot in enumerate(slots):
        if slot.node:
            places.setdefault(slot.set, {}).setdefault(slot.node, []).append(at)
    return places


def _bases(snapshot: Snapshot, request: Request, sets: Sequence[PodSet]) -> list[Basis]:
    pods = [stand_in(request, each.shape, "probe") for each in sets]
    return [
        Basis(tuple(coupling_rules(snapshot, pod)), _compared_domains(snapshot, pod.shape)) for pod in pods
    ]


def _compared_domains(snapshot: Snapshot, shape: Shape) -> tuple[frozenset[str], ...]:
    found = []
    for key, compared in _topologies(snapshot, shape):
        if compared is not None:
            rows = domains_of(snapshot.nodes, key).one_per_domain(compared)
            nodes = (snapshot.nodes.nodes[row] for row in rows)
            found.append(frozenset(node.labels[key] for node in nodes if node))
    return tuple(found)


def _traits(snapshot: Snapshot, sets: Sequence[PodSet]) -> list[Counts | Mask]:
    """All that the sets' topologies see of a node: its domains, and whether it is compared."""
    topologies = [topology for each in sets for topology in _topologies(snapshot, each.shape)]
    domains = (snapshot.nodes.label(key).codes for key in {each.key for each in topologies})
    return [*domains, *(each.compared for each in topologies if each.compared is not None)]


def _has_topologies(snapshot: Snapshot, draft: Draft) -> bool:
    return any(_topologies(snapshot, each.shape) for each in draft.sets)


def _topologies(snapshot: Snapshot, shape: Shape) -> list[Topology]:
    return [each for rule in rules_for(snapshot, shape) for each in rule.topologies(snapshot, shape)]


def _mover(snapshot: Snapshot, request: Request, pod_set: PodSet) -> Pod:
    """The set's pod, without the constraints that a move between equal nodes cannot break."""
    shape = pod_set.shape
    for rule in rules_for(snapshot, shape):
        shape = rule.relaxed(shape)
    return stand_in(request, shape, "probe")


def _visible(hold: Hold | None) -> Hashable:
    return hold and (hold.node, hold.pod.shape.key, hold.pod.terminating, repr(hold.takes))


def _labels_and_taints(node: Slim | None) -> object:
    return isinstance(node, Node) and (node.labels, node.taints)
