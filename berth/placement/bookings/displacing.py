"""Chooses the bookings that a higher priority displaces, under `BERTH_PREEMPT_BOOKINGS`.

A victim is only marked. Its own cycle then fails its request, and frees its room once that is written.
A request, which evicts no pod, also gets slots that are kept for replacements in this way.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from berth.model.hold import Hold, nomination_for, nomination_id
from berth.model.kinds import REQUESTS, UNSETTLED_BOOKINGS
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.bookings.consumers import bare
from berth.placement.bookings.index import Slots
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced

MARK_SECONDS = 30

Attempt = Callable[[], Collection[str]]
"""Gives the nodes that the preemptor would use on the snapshot as it is, or none if it does not fit."""


class Victim(NamedTuple):
    request: Request
    priority: int
    slots: Sequence[Hold]
    is_marked: bool

    @property
    def is_kept(self) -> bool:
        """Whether this is one slot that is kept for a replacement, and not a whole booking."""
        return self.slots[0].kept

    @property
    def mark(self) -> Hold:
        """Marks the booking as displaced. The mark is a nomination with no room, since those expire."""
        slot = self.slots[0]
        pod = slot.pod._replace(shape=bare(slot.pod.shape))
        return nomination_for(_mark_of(self.request.uid), pod, slot.node, {})


def is_displaced(snapshot: Snapshot, uid: str) -> bool:
    return nomination_id(_mark_of(uid)) in snapshot.nominations


def victims_for(
    snapshot: Snapshot, priority: int, attempt: Attempt, *, with_kept_slots: bool = False
) -> list[Victim]:
    """Bookings without which the attempt succeeds: of the lowest priorities, and none that can be spared."""
    candidates = sorted(
        (each for each in _candidates(snapshot, priority) if with_kept_slots or not each.is_kept), key=_worth
    )
    lifted: list[Victim] = []
    with snapshot.what_if():
        for _, tier in groupby(candidates, lambda each: _worth(each)[:3]):
            lifted += (new := list(tier))
            lift(snapshot, new)
            if nodes := attempt():
                return _needed(snapshot, lifted, set(nodes), attempt)
    return []


def lift(snapshot: Snapshot, victims: Iterable[Victim]) -> None:
    """Use it inside `what_if`."""
    for slot in paced([slot for each in victims for slot in each.slots]):
        snapshot.drop_hold(slot.id)


def _needed(snapshot: Snapshot, lifted: list[Victim], nodes: set[str], attempt: Attempt) -> list[Victim]:
    def spares(victims: list[Victim]) -> bool:
        for slot in paced([slot for each in victims for slot in each.slots]):
            snapshot.put_hold(slot)
        if not (is_enough := bool(attempt())):
            lift(snapshot, victims)
        return is_enough

    near = {each.request.uid for each in lifted if any(slot.node in nodes for slot in each.slots)}
    if spares([each for each in lifted if each.request.uid not in near]):
        lifted = [each for each in lifted if each.request.uid in near]
    return [each for each in reversed(lifted) if not spares([each])]


def _candidates(snapshot: Snapshot, priority: int) -> Iterable[Victim]:
    """Of lower priority: the kept slots, and the announced bookings that still have a slot for every pod."""
    for uid, sets in paced(snapshot.view(Slots).by_request.items()):
        request = snapshot.objects(REQUESTS).get(uid)
        if not request or not request.since(PROVISIONED) or uid in snapshot.objects(UNSETTLED_BOOKINGS):
            continue
        own = max(next(iter(each.values())).pod.shape.priority for each in sets.values())
        is_whole = sum(map(len, sets.values())) == request.pod_count
        if own >= priority:
            continue
        slots = [slot for each in sets.values() for slot in each.values()]
        if kept := [slot for slot in slots if slot.kept]:
            yield from (Victim(request, own, [slot], is_marked=False) for slot in kept)
        elif is_whole and not request.ended_at:
            yield Victim(request, own, slots, is_displaced(snapshot, uid))


def _worth(victim: Victim) -> tuple[bool, int, bool, int, str]:
    """Sorts those that go anyway first, then the lowest priority, a job yet to start, and the youngest."""
    return not victim.is_marked, victim.priority, victim.is_kept, -victim.request.created, victim.request.uid


def _mark_of(uid: str) -> str:
    return f"displaced/{uid}"
