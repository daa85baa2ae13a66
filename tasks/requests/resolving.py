"""The resolve phase: a request's pod sets, or what it waits for before it has any."""

import math
from typing import NamedTuple

from berth.model.requests.admission import Absent
from berth.model.requests.booking import Booking, PodSet
from berth.model.requests.request import Request
from berth.model.waiter import ranked
from berth.placement.bookings.keeping import priority_of
from berth.placement.bookings.pod_sets import SOURCES, Unbuildable, pod_sets_of, unseen_source
from berth.policy.requests.decision import Decision, Wait
from berth.policy.requests.starvation import period_of
from berth.policy.requests.terms import terms_of
from berth.policy.requests.verdict import Obstacle, needs_room
from state.queue import Item
from tasks.relists import await_list, is_really_gone
from tasks.requests.notes import Note
from tasks.runtime import Runtime

_LATE_EVENT_SECONDS = 5
"""For so long, a new request of Kueue's waits for the events of its Workload and its gated pods."""


class Resolved(NamedTuple):
    note: Note
    booking: Booking
    sets: tuple[PodSet, ...] = ()
    """Empty if there is nothing to find room for."""
    decision: Decision = Decision()
    """The decision so far, which stands if there is nothing to plan."""
    arrival: str = ""
    """Its item's rank."""
    age: int = 0
    """When it was created, or 0 while it starves, which puts it first within its priority."""
    refused_at: float = math.inf
    """The log position at which a request ahead of it in its batch was first refused."""

    @property
    def priority(self) -> int | None:
        return priority_of(self.sets) if self.sets else None

    @property
    def rank(self) -> str:
        return ranked(self.arrival, self.priority or 0, self.age)


def resolve(runtime: Runtime, item: Item, note: Note, booking: Booking, now: float) -> Resolved:
    request = note.request
    age = 0 if period_of(runtime.settings, request, now).keeps_room else request.created
    resolved = Resolved(note, booking, arrival=item.rank, age=age)
    if not needs_room(request, terms_of(runtime.settings, request), booking, now):
        return resolved
    patience = 0 if booking.sets else request.created + _LATE_EVENT_SECONDS
    if now < patience and (kind := unseen_source(runtime.snapshot, request)):
        wait = Wait(frozenset({kind.name}), runtime.snapshot.position)
        return resolved._replace(decision=Decision(wait=wait, wake_at=patience))
    try:
        return resolved._replace(sets=booking.sets or pod_sets_of(runtime.snapshot, request))
    except Unbuildable as error:
        return resolved._replace(
            decision=Decision(obstacle=Obstacle(str(error), "FailedToCreatePods", final=True))
        )
    except Absent as absent:
        return resolved._replace(decision=_wait_for(runtime, item, request, absent, now))


def _wait_for(runtime: Runtime, item: Item, request: Request, absent: Absent, now: float) -> Decision:
    kind = SOURCES[absent.kind]
    wait = Wait(frozenset({kind.name}), runtime.snapshot.position)
    if not is_really_gone(runtime, item, kind):
        await_list(runtime, item, kind)
        return Decision(wait=wait)
    until = request.created + runtime.settings.template_wait
    if now < until:
        obstacle = Obstacle(f"{absent}; waiting for it", "FailedToCheckCapacity")
    else:
        obstacle = Obstacle(str(absent), "FailedToCreatePods", final=True)
    return Decision(obstacle=obstacle, wait=wait, wake_at=until)
