"""Moves open slots, of any bookings, so that a pinned consumer or a lost slot has room and all keep theirs.

It is a search in rounds. A round takes some slots out, places what must go somewhere, puts back each slot
that still fits, and places the others anew. A booking that then lacks room goes earlier in the next round,
with more slots taken out of the nodes that it could use. So a chain or a cycle grows by one booking a round.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from berth.model.cures import PLACED
from berth.model.hold import Hold, is_growth
from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.requests.booking import OPEN, Booking, PodSet, Slot, request_of, slot_id, slot_name, stand_in
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.arrays import Mask
from berth.placement.bookings.booked import Booked, roomy_without_slots
from berth.placement.bookings.consumers import sets_open_to, slots_left
from berth.placement.bookings.domains import sharing_domain
from berth.placement.bookings.fitting import Fit, fit
from berth.placement.bookings.keeping import kept_room
from berth.placement.filtering import eligible, filter_nodes
from berth.placement.placer import Placer, occupy
from berth.placement.profile import rules_for
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

MOST_MOVED = 1000
"""Slots in one commit."""
_MOST_ROUNDS = 32
_NODES_A_ROUND = 16

ReadBookings = Callable[[Sequence[Request]], Mapping[str, Booking]]
"""By UID. The slots of a booking that it leaves out stay where they are."""


class Move(NamedTuple):
    """One booking's part."""

    request: Request
    revision: int
    sets: tuple[PodSet, ...]
    added: Sequence[Slot]
    vacated: Sequence[Slot]
    coupled: bool


def moves_for_consumers(snapshot: Snapshot, read: ReadBookings, pods: Sequence[Pod]) -> list[Move] | None:
    """The moves after which each of these pods has a slot on a node that it can use."""
    alike = dict[str, list[Pod]]()
    for pod in pods:
        alike.setdefault(pod.shape.key, []).append(pod)

    def find() -> list[Move] | None:
        search = _Search(snapshot, read)
        return search.run() if all(search.pin(each[0], len(each)) for each in alike.values()) else None

    return _sparing_kept_room(snapshot, find)


def moves_for_lost(
    snapshot: Snapshot, read: ReadBookings, request: Request, booking: Booking, lost: Sequence[Slot]
) -> list[Move] | None:
    """The moves after which these slots have room again."""

    def find() -> list[Move] | None:
        search = _Search(snapshot, read)
        search.replace(request, booking, lost)
        return search.run()

    return _sparing_kept_room(snapshot, find)


def _sparing_kept_room(snapshot: Snapshot, find: Callable[[], list[Move] | None]) -> list[Move] | None:
    """Slots enter room that is kept for waiting requests, or for VMs to grow, only if no other will do."""
    kept = [*kept_room(snapshot), *filter(is_growth, snapshot.nominations.values())]
    if (moves := find()) or not kept:
        return moves
    with snapshot.what_if():
        for hold in kept:
            snapshot.drop_hold(hold.id)
        return find()


@dataclass(eq=False)
class _Party:
    request: Request
    booking: Booking
    slots: dict[str, Slot]
    """By the id of its hold."""
    lifted: dict[str, Hold] = field(default_factory=dict)
    """The slots that each round takes out."""
    leaving: dict[str, Slot] = field(default_factory=dict)
    """Those that are not to be put back: they are lost, or go to pinned pods."""
    lost: Sequence[Slot] = ()

    @property
    def may_change_domain(self) -> bool:
        booking = self.booking
        return not booking.has_pods and len(self.lifted.keys() | self.leaving.keys()) == booking.size


class _Pin(NamedTuple):
    party: _Party
    pod: Pod
    slots: list[Slot]


class _Layout:
    """One booking in one round."""

    def __init__(self, party: _Party) -> None:
        self.party, self.sets = party, party.booking.sets
        self.unplaced = list(party.lost)
        self.placed: list[tuple[Slot, Slot]] = []
        """Each as it was and as it will be."""
        self.pinned: set[int] = set()
        """The sets whose domain a pinned pod has fixed."""
        self.is_coupled = False
        self._numbers = count()

    def place(
        self, placer: Placer, slots: Sequence[Slot], sets: tuple[PodSet, ...], within: Mask | None = None
    ) -> bool:
        names = (slot_name(self.party.booking.revision + 1, number) for number in self._numbers)
        wanted = [slot.without_room()._replace(name=next(names)) for slot in slots]
        if not isinstance(found := fit(placer, self.party.request, sets, wanted, within), Fit):
            return False
        occupy(placer.snapshot, found.placements)
        self.sets = found.sets
        self.placed += zip(slots, found.slots, strict=True)
        self.is_coupled |= any(each.coupled for each in found.placements)
        return True

    def move(self) -> Move:
        """Leaves out the slots that end where one just like them was."""
        old = dict[tuple[int, str], list[Slot]]()
        for slot, _ in self.placed:
            old.setdefault((slot.set, slot.node), []).append(slot)
        added = []
        for _, slot in self.placed:
            there = old.get((slot.set, slot.node), [])
            if twin := next((each for each in there if each._replace(name=slot.name) == slot), None):
                there.remove(twin)
            else:
                added.append(slot)
        vacated = [slot for each in old.values() for slot in each]
        return Move(
            self.party.request, self.party.booking.revision, self.sets, added, vacated, self.is_coupled
        )


class _Search:
    def __init__(self, snapshot: Snapshot, read: ReadBookings) -> None:
        self._snapshot, self._read, self._placer = snapshot, read, Placer(snapshot)
        self._parties: dict[str, _Party] = {}
        self._known: set[str] = set()
        self._pins: list[_Pin] = []
        self._early: list[_Party] = []
        """The bookings that have lacked room, in the order in which they are placed."""
        self._opened = np.zeros(snapshot.nodes.size, dtype=bool)
        """The nodes whose slots are all lifted."""

    def pin(self, pod: Pod, number: int) -> bool:
        """Chooses the slots that are to go where such pods can run. False if there are too few."""
        snapshot, allowed = self._snapshot, eligible(self._snapshot, pod)
        if not (nodes := allowed & roomy_without_slots(snapshot, pod)).any():
            return False
        holds = next(iter(sets_open_to(snapshot, pod)), [])
        self._read_bookings(request_of(hold.id) for hold in holds[:1])
        if not holds or not (party := self._parties.get(request_of(holds[0].id))):
            return False
        # A slot on an overfull node has just moved there for another pod, which is waiting to take it.
        overfull = np.logical_or.reduce([snapshot.nodes.free(name) < 0 for name in pod.shape.requests])
        last, row_of = allowed | overfull, snapshot.nodes.row_of
        unused = (hold for hold in holds if hold.id in party.slots and hold.id not in party.leaving)
        chosen = sorted(unused, key=lambda hold: (last[row_of[hold.node]], hold.id))[:number]
        if len(chosen) < number:
            return False
        party.leaving |= {hold.id: party.slots[hold.id] for hold in chosen}
        self._pins.append(_Pin(party, pod, [party.slots[hold.id] for hold in chosen]))
        if any(each.topology for each in party.booking.sets):
            self._lift(party.slots)
        self._open(pod, nodes, number)
        return True

    def replace(self, request: Request, booking: Booking, lost: Sequence[Slot]) -> None:
        party = self._join(request, booking)
        party.lost, party.leaving = lost, {slot_id(request.uid, slot.name): slot for slot in lost}
        self._early.append(party)
        self._widen(party, lost)

    def run(self) -> list[Move] | None:
        tried: set[tuple[_Party, ...]] = set()
        for _ in range(_MOST_ROUNDS):
            with self._snapshot.what_if():
                found = self._round()
            if not isinstance(found, _Layout):
                return found if found and sum(len(each.added) for each in found) <= MOST_MOVED else None
            party = found.party
            if self._widen(party, found.unplaced):
                tried.clear()
            elif party in self._early:
                self._early.sort(key=lambda each: each is not party)
            if party not in self._early:
                self._early.append(party)
            if tuple(self._early) in tried:
                break
            tried.add(tuple(self._early))
        return None

    def _round(self) -> list[Move] | _Layout | None:
        """The moves, or the first booking that lacks room, or None if the pinned pods have none."""
        snapshot = self._snapshot
        layouts = {party: _Layout(party) for party in self._parties.values()}
        for party in layouts:
            for hold_id in paced([*party.lifted, *party.leaving]):
                snapshot.drop_hold(hold_id)
        if not all(self._place_pinned(layouts[pin.party], pin) for pin in self._pins):
            return None
        late = [party for party in layouts if party not in self._early]
        for together in [*([party] for party in self._early), late]:
            for party in together:
                self._put_back(layouts[party], layouts.values())
            for party in together:
                if not self._place_rest(layouts[party]):
                    return layouts[party]
        if not all(slots_left(snapshot, pin.pod) for pin in self._pins):
            return None
        return [move for each in layouts.values() if (move := each.move()).added]

    def _place_pinned(self, layout: _Layout, pin: _Pin) -> bool:
        snapshot, sets = self._snapshot, layout.sets
        nodes, index = filter_nodes(snapshot, pin.pod).feasible, pin.slots[0].set
        in_domain = eligible(snapshot, pin.pod) & self._domain_of(sets[index])
        if index not in layout.pinned and not in_domain.any():
            # Whoever pinned the pod has chosen another domain for its set.
            shared = sharing_domain(sets, index)
            sets = tuple(each._replace(domain=None) if at in shared else each for at, each in enumerate(sets))
        layout.pinned.update(sharing_domain(sets, index))
        return layout.place(self._placer, pin.slots, sets, nodes)

    def _put_back(self, layout: _Layout, everyone: Iterable[_Layout]) -> None:
        """Puts back the booking's lifted slots that still fit, and notes the others."""
        snapshot, party = self._snapshot, layout.party
        entered = {slot.node for each in everyone for _, slot in each.placed}
        usable: dict[int, Mask] = {}
        for hold in paced(party.lifted.values()):
            if hold.id in party.leaving:
                continue
            slot, row = party.slots[hold.id], snapshot.nodes.row_of.get(hold.node)
            if slot.set not in usable:
                usable[slot.set] = self._still_usable(layout.sets[slot.set], hold.pod)
            # Where another slot has come, its volumes and devices are chosen again.
            if (
                row is not None
                and usable[slot.set][row]
                and (hold.node not in entered or (not hold.takes and _has_room(snapshot, hold, row)))
            ):
                snapshot.put_hold(hold)
            else:
                layout.unplaced.append(slot)

    def _still_usable(self, pod_set: PodSet, pod: Pod) -> Mask:
        """Judges only what other slots can have changed. Any other loss is for `damage.py`."""
        snapshot = self._snapshot
        rules = [
            each for each in rules_for(snapshot, pod.shape) if each.reads_pods and PLACED not in each.cures
        ]
        return filter_nodes(snapshot, pod, self._domain_of(pod_set), rules).feasible

    def _place_rest(self, layout: _Layout) -> bool:
        """Failing that, it places all the booking's lifted slots anew, in any domain if it may."""
        party = layout.party
        if not layout.unplaced or layout.place(self._placer, layout.unplaced, layout.sets):
            return True
        is_free = party.may_change_domain and not layout.pinned
        sets = tuple(each._replace(domain=None) for each in layout.sets) if is_free else layout.sets
        staying = [party.slots[each] for each in party.lifted if each in self._snapshot.holds]
        if not staying and sets == layout.sets:
            return False
        for hold_id in party.lifted:
            self._snapshot.drop_hold(hold_id)
        return layout.place(self._placer, layout.unplaced + staying, sets)

    def _widen(self, party: _Party, unplaced: Sequence[Slot]) -> bool:
        """Lifts the booking's other slots, and those on some more nodes that it could use. False if none."""
        snapshot, before = self._snapshot, (self._opened.sum(), len(party.lifted))
        self._lift(party.slots)
        for index in {slot.set for slot in unplaced}:
            pod_set = party.booking.sets[index]
            pod = stand_in(party.request, pod_set.shape, "probe")
            nodes = eligible(snapshot, pod) & roomy_without_slots(snapshot, pod)
            if not self._open(pod, nodes & self._domain_of(pod_set), len(unplaced)):
                self._open(pod, nodes & party.may_change_domain, pod_set.size)
        return (self._opened.sum(), len(party.lifted)) != before

    def _open(self, pod: Pod, nodes: Mask, wanted: int) -> bool:
        """Lifts the slots of those of the nodes that lack least for the pod. False if none has any."""
        snapshot = self._snapshot
        rows = np.flatnonzero(nodes & ~self._opened & (snapshot.view(Booked).totals["pods"] > 0))
        share = [snapshot.nodes.free(name)[rows] / amount for name, amount in pod.shape.requests.items()]
        rows = rows[np.argsort(-np.minimum.reduce(share), kind="stable")[: max(wanted, _NODES_A_ROUND)]]
        self._opened[rows] = True
        self._lift(
            [each for row in rows.tolist() for each in snapshot.holds_at[row] if each.startswith(OPEN)]
        )
        return bool(len(rows))

    def _lift(self, hold_ids: Collection[str]) -> None:
        self._read_bookings(map(request_of, hold_ids))
        for hold_id in paced(hold_ids):
            party, hold = self._parties.get(request_of(hold_id)), self._snapshot.holds.get(hold_id)
            if party and hold and hold_id in party.slots:
                party.lifted[hold_id] = hold

    def _read_bookings(self, uids: Iterable[str]) -> None:
        """One that is yet to be announced stays, since an order may rest on its nodes."""
        new, known = sorted(set(uids) - self._known), self._snapshot.objects(REQUESTS)
        self._known.update(new)
        requests = [each for each in map(known.get, new) if each and each.since(PROVISIONED)]
        for uid, booking in self._read(requests).items() if requests else ():
            if booking.sets and not booking.is_over:
                self._join(known[uid], booking)

    def _join(self, request: Request, booking: Booking) -> _Party:
        self._known.add(request.uid)
        slots = {slot_id(request.uid, slot.name): slot for slot in booking.slots}
        party = self._parties[request.uid] = _Party(request, booking, slots)
        return party

    def _domain_of(self, pod_set: PodSet) -> Mask:
        nodes = self._snapshot.nodes
        if pod_set.domain is None:
            return nodes.present
        return nodes.label(pod_set.topology).among([pod_set.domain])


def _has_room(snapshot: Snapshot, hold: Hold, row: int) -> bool:
    return all(snapshot.nodes.free(name)[row] >= amount for name, amount in hold.amounts.items())
