"""Gets a request's plan into the ledger, however busy the cluster is.

A plan is made once, with nobody waiting. If other commits overtake it, it is brought up to date, still with
nobody waiting. Only then does it take the turn, for a last short update and the commit.
"""

from contextlib import suppress
from typing import NamedTuple

from berth.model.requests.booking import Booking, PodSet
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.bookings.revising import Changes, Draft
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import OverTime, check_time, time_limit
from berth.policy.requests.decision import Decision
from berth.policy.requests.planning import Planner
from berth.policy.requests.quota import has_quota
from berth.policy.requests.terms import MOST_QUICK_PODS, is_large, terms_of
from berth.policy.requests.verdict import needs_room
from berth.settings import Lane
from state import ledger
from state.bookings import Change, book, read_bookings
from state.moves import move
from state.queue import Batch
from tasks import line
from tasks.runtime import Runtime

_ROUNDS = 8
_TURN_CPU_SECONDS = 0.1


class Reserved(NamedTuple):
    decision: Decision
    booking: Booking
    """As the ledger has it with that decision."""


class Unsettled(Exception):
    """The ledger is still writing the booking out, and wakes the request when it is whole."""


class Overtaken(Exception):
    """Others are ahead in line, or the cluster changes faster than the plan is brought up to date."""


class Refused(Exception):
    """The ledger took none of its commits, although nobody else could place anything meanwhile."""


class Reservation:
    def __init__(
        self,
        runtime: Runtime,
        batch: Batch,
        planner: Planner,
        request: Request,
        booking: Booking,
        sets: tuple[PodSet, ...],
        rank: str,
        refused_at: float,
    ) -> None:
        """`refused_at` is the log position at which a request ahead of it in its batch was first refused."""
        self._rank, self._refused_at = rank, refused_at
        self._runtime, self._batch, self._planner = runtime, batch, planner
        self._request, self._booking, self._sets = request, booking, sets
        self._decision: Decision | None = None
        self._changes = Changes()
        """Since the decision was last brought up to date."""
        self._refusals = 0
        """How many commits the ledger refused while this worker had the turn."""

    def run(self) -> Reserved:
        """Leaves the snapshot up to date. Raises `OverTime`, `GroupsNeeded`, or one of the three above."""
        is_contended = is_large(self._request)
        for number in range(_ROUNDS):
            decision = self._update()
            if decision.draft and is_contended and not number:
                self._refresh()  # a large plan takes so long that it is sure to be behind
                decision = self._update()
            if not (decision.draft or decision.moves):
                return Reserved(decision, self._booking)
            committed = self._commit_in_turn() if is_contended else self._commit(decision)
            self._refresh()
            if committed and (committed.obstacle or not (committed.is_partial or self._booking.roomless)):
                return Reserved(committed, self._booking)
            if committed:  # it has slots without room, which are planned next
                self._decision = None
            is_contended = True
        raise Refused if self._refusals >= _ROUNDS - 1 else Overtaken

    def _update(self) -> Decision:
        """Plans, or brings the plan up to date, under the lane's time limit."""
        request, limits = self._request, self._runtime.limits
        self._decision = limits.run(self._batch.lane, request.namespace, self._decide, request.pod_count)
        self._changes = Changes()
        return self._decision

    def _decide(self) -> Decision:
        snapshot, request, booking = self._runtime.snapshot, self._request, self._booking
        if not needs_room(request, terms_of(self._runtime.settings, request), booking, self._batch.now):
            return Decision()
        revised = self._decision and self._planner.revise(snapshot, request, self._decision, self._changes)
        return revised or self._planner.plan(snapshot, request, booking, booking.sets or self._sets)

    def _commit_in_turn(self) -> Decision | None:
        store, owner = self._runtime.store, self._batch.owner
        ledger.take_turn(store, owner)
        try:
            self._refresh(rereads=len(self._booking.slots) <= MOST_QUICK_PODS)
            with suppress(OverTime):
                with time_limit(_TURN_CPU_SECONDS):
                    self._decision, self._changes = self._decide(), Changes()
                committed = self._commit(self._decision)
                self._refusals += committed is None
                return committed
        finally:
            ledger.end_turn(store, owner)
        check_time()  # it may have been the request's own limit that was reached
        return None

    def _commit(self, decision: Decision) -> Decision | None:
        """The decision, if the ledger now agrees with it."""
        snapshot, draft = self._runtime.snapshot, decision.draft
        if moves := decision.moves:
            return decision if move(self._runtime.store, self._batch.owner, snapshot, moves) else None
        if not draft:
            return decision
        if not self._is_next_in_line():
            raise Overtaken
        revision, coupled = self._booking.revision, is_coupled(snapshot, self._request, draft)
        change = Change(self._request, revision, draft.sets, draft.slots, decision.vacated, coupled)
        return decision if book(self._runtime.store, self._batch.owner, snapshot.position, [change]) else None

    def _is_next_in_line(self) -> bool:
        runtime, batch = self._runtime, self._batch
        if self._request.since(PROVISIONED):  # its room is promised already
            return True
        # That request is not parked yet, so it cannot be offered what was freed since.
        if batch.lane is Lane.DECIDE and runtime.snapshot.recent.last_freed > self._refused_at:
            return False
        is_first = line.offer_room(runtime, [self._rank]) > self._rank
        return (is_first or batch.lane is Lane.SEARCH) and line.may_commit(runtime, batch, self._rank)

    def _refresh(self, *, rereads: bool = True) -> None:
        """Catches up with the ledger. A decision does not outlast the booking that it was made for."""
        runtime, old = self._runtime, self._booking
        if rereads:
            if (new := read_bookings(runtime.store, [self._request]).get(self._request.uid)) is None:
                raise Unsettled
            self._booking = new
            if (new.revision, new.has_pods) != (old.revision, old.has_pods):
                self._decision = None
        self._changes.record(runtime.snapshot, runtime.catch_up)


def is_coupled(snapshot: Snapshot, request: Request, draft: Draft) -> bool:
    """A commit cannot recheck a quota, so under one it falls with any placement since its snapshot."""
    is_limited = not request.since(PROVISIONED) and has_quota(snapshot, request.namespace)
    return is_limited or draft.is_coupled(snapshot)
