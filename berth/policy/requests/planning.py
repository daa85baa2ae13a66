"""Decides, on a snapshot, what is to change in a request's booking and what stands in its way."""

from collections.abc import Hashable, Sequence
from functools import partial

from berth.model.kinds import QUOTAS, REQUESTS
from berth.model.requests.booking import Booking, PodSet, Slot, empty_slots
from berth.model.requests.order import open_order
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.arrays import Mask
from berth.placement.bookings.damage import damaged
from berth.placement.bookings.displacing import MARK_SECONDS, Victim, is_displaced, lift, victims_for
from berth.placement.bookings.fitting import Fit, Miss, fit
from berth.placement.bookings.keeping import kept_room, lift_kept_room, priority_of, room_to_keep
from berth.placement.bookings.moving import ReadBookings
from berth.placement.bookings.revising import Changes, Draft, revised, trimmed
from berth.placement.bookings.shortage import Shortage, shortage_of
from berth.placement.placer import Placer
from berth.placement.snapshot import Snapshot
from berth.policy.requests.decision import Decision, Wait, wait_for_quota, wait_for_room, watch
from berth.policy.requests.mending import anew, improve, mend, vacating
from berth.policy.requests.quota import OVER_QUOTA, has_quota, may_be_own_placeholders, over_quota
from berth.policy.requests.starvation import period_of
from berth.policy.requests.status import PREEMPTED, clock_time
from berth.policy.requests.terms import may_order, terms_of
from berth.policy.requests.verdict import Obstacle
from berth.policy.scale_up.ordering import NodeGroups, OrderPlanner
from berth.policy.scale_up.outcome import progress, withdrawn
from berth.settings import Settings

_DISPLACED = Obstacle("Its room went to a higher priority before any of its pods came", PREEMPTED, final=True)


class Planner:
    """For one batch. Its methods leave the snapshot as it was, and may raise `GroupsNeeded`."""

    def __init__(
        self,
        settings: Settings,
        now: float,
        node_groups: NodeGroups | None,
        seed: int,
        read: ReadBookings = lambda _: {},
    ) -> None:
        self._settings, self._now, self._seed, self._read = settings, now, seed, read
        self._orders = OrderPlanner(settings, now, node_groups)
        self._misses: dict[Hashable, tuple[Miss, Shortage]] = {}
        self._waits: dict[Hashable, Wait] = {}

    def plan(
        self, snapshot: Snapshot, request: Request, booking: Booking, sets: tuple[PodSet, ...]
    ) -> Decision:
        if booking.sets and not booking.has_pods and is_displaced(snapshot, request.uid):
            return Decision(obstacle=_DISPLACED, wait=watch(snapshot, request, sets))
        broken = damaged(snapshot, request, booking)
        vacated = broken + booking.roomless
        wanted = anew(vacated, booking.revision) if booking.sets else empty_slots(sets, booking.revision + 1)
        if not wanted:
            return improve(snapshot, request, booking)
        if not booking.sets and (booking.has_pods or request.since(PROVISIONED)):
            # The slots come first, with no room, so that pods that already run use theirs and need none.
            return Decision(Draft(sets, wanted))
        if excess := over_quota(snapshot, request):
            order = open_order(request)
            if order and self._now < order.deadline and may_be_own_placeholders(snapshot, request):
                wait = wait_for_quota(snapshot)
                return Decision(obstacle=Obstacle(progress(order)), wait=wait, wake_at=order.deadline)
            miss = self._give_up(snapshot, request, booking, broken) if booking.sets else Decision()
            return self._past_quota(snapshot, request, miss, excess)
        placer = Placer(snapshot, self._seed)
        if request.since(PROVISIONED):
            return mend(placer, self._read, request, booking, broken, self._now, self._settings.booking_grace)
        with vacating(snapshot, request, broken):
            found = self._fit(placer, request, booking, sets, wanted)
            if isinstance(found, Fit):
                return Decision(Draft.of(snapshot, request, *found), vacated)
            closest, shortage = found
            if not may_order(self._settings, request):
                return self._miss(snapshot, request, booking, sets, broken, shortage)
            news, plan, order, wake_at = self._orders.scale_up(
                placer, request, wanted, closest, is_damaged=bool(broken)
            )
            if plan is None:
                shortage = shortage._replace(lack=f"{shortage.lack}; {news}", gist=shortage.gist + news)
                miss = self._miss(snapshot, request, booking, sets, broken, shortage)
                return miss._replace(order=order, wake_at=min(miss.wake_at, wake_at))
            wait = wait_for_room(snapshot, request, sets, is_reviewable=False)
            if has_quota(snapshot, request.namespace):  # the order falls if that shrinks
                wait = wait._replace(cures=wait.cures | {QUOTAS.name})
            waiting = Decision(obstacle=Obstacle(news), wait=wait, wake_at=wake_at, order=order)
            if not (plan.placements or broken):
                return waiting
            draft = Draft.of(snapshot, request, plan.sets, plan.slots, plan.placements)
            return waiting._replace(draft=draft, vacated=vacated)

    def revise(
        self, snapshot: Snapshot, request: Request, decision: Decision, changes: Changes
    ) -> Decision | None:
        """An earlier decision, brought up to date. None if it must be planned anew."""
        draft = decision.draft
        if draft is None or not draft.places:
            return None if decision.moves else decision
        if over_quota(snapshot, request):
            return None
        with vacating(snapshot, request, decision.vacated):
            choices = self._open_nodes(snapshot, request, draft.sets)
            if decision.order:
                less = trimmed(snapshot, request, draft, changes, choices[-1])
                # With less free room the order would fall short. The room is held first, then it is planned.
                return decision if less is draft else less and Decision(less, decision.vacated)
            placer = Placer(snapshot, self._seed)
            found = (revised(placer, request, draft, changes, within) for within in choices)
            return next((decision._replace(draft=each) for each in found if each), None)

    def wait_in_line(self, snapshot: Snapshot, request: Request, sets: tuple[PodSet, ...]) -> Decision:
        """For a request with no booking: what it waits for, and the room that is kept for it meanwhile."""
        alike = (snapshot.position, request.namespace, request.pod_sets)
        if (wait := self._waits.get(alike)) is None:
            wait = self._waits[alike] = wait_for_room(snapshot, request, sets, is_reviewable=True)
        keeps_room, ends = period_of(self._settings, request, self._now)
        keep = room_to_keep(snapshot, request, sets) if keeps_room else []
        return Decision(wait=wait, wake_at=ends, keep=keep, keep_until=ends)

    def _open_nodes(
        self, snapshot: Snapshot, request: Request, sets: Sequence[PodSet]
    ) -> Sequence[Mask | None]:
        """Opens what is kept for the request, and gives the sets of nodes to try. Use it inside `what_if`."""
        lift_kept_room(snapshot, request, sets)
        return (
            self._orders.open_nodes(snapshot, request, sets) if may_order(self._settings, request) else [None]
        )

    def _fit(
        self,
        placer: Placer,
        request: Request,
        booking: Booking,
        sets: tuple[PodSet, ...],
        wanted: Sequence[Slot],
    ) -> Fit | tuple[Miss, Shortage]:
        """With a miss comes its explanation. A backlog of alike requests costs one search."""
        snapshot = placer.snapshot
        is_ordinary = not (booking.sets or kept_room(snapshot) or may_order(self._settings, request))
        alike = (snapshot.position, request.namespace, request.pod_sets)
        if is_ordinary and alike in self._misses:
            return self._misses[alike]
        with snapshot.what_if():
            for within in self._open_nodes(snapshot, request, sets):
                found = fit(placer, request, sets, wanted, within)
                if isinstance(found, Fit):
                    return found
                miss = found
            shortage = shortage_of(snapshot, request, miss, partial(self._describe, snapshot))
        if is_ordinary:
            self._misses[alike] = miss, shortage
        return miss, shortage

    def _miss(
        self,
        snapshot: Snapshot,
        request: Request,
        booking: Booking,
        sets: tuple[PodSet, ...],
        broken: list[Slot],
        shortage: Shortage,
    ) -> Decision:
        """Free room will not do, and no nodes are on their way."""
        obstacle = Obstacle(shortage.lack, final=not terms_of(self._settings, request).retries)
        if not booking.sets:
            waiting = self.wait_in_line(snapshot, request, sets)._replace(
                obstacle=obstacle, shortage=shortage
            )
            if not (victims := displaced_by(snapshot, request, sets)):
                return waiting
            with snapshot.what_if():  # their room comes in pieces, which must not go to smaller work
                lift(snapshot, victims)
                keep, until = room_to_keep(snapshot, request, sets), self._now + MARK_SECONDS
            obstacle = obstacle._replace(final=False)
            return waiting._replace(obstacle=obstacle, victims=victims, keep=keep, keep_until=until)
        return self._give_up(snapshot, request, booking, broken)._replace(obstacle=obstacle)

    def _give_up(
        self, snapshot: Snapshot, request: Request, booking: Booking, broken: list[Slot]
    ) -> Decision:
        """A booking that nobody has been told of is given up whole."""
        sets = booking.sets
        wait = wait_for_room(snapshot, request, sets, is_reviewable=False)
        lost = broken if booking.has_pods else [slot for slot in booking.slots if slot.node]
        return Decision(Draft(sets, anew(lost, booking.revision)) if lost else None, lost, wait=wait)

    def _past_quota(self, snapshot: Snapshot, request: Request, miss: Decision, excess: Shortage) -> Decision:
        """It leaves the line, so no room is kept for it, and its order is taken back."""
        obstacle = Obstacle(excess.message, OVER_QUOTA, final=not terms_of(self._settings, request).retries)
        order = open_order(request)
        return miss._replace(
            obstacle=obstacle,
            shortage=excess,
            wait=wait_for_quota(snapshot),
            order=order and withdrawn(order),
        )

    def _describe(self, snapshot: Snapshot, uid: str) -> str:
        request = snapshot.objects(REQUESTS).get(uid)
        if request is None:
            return "a request that is being deleted"
        if request.ended_at:
            return f"{request.title} for its job's replacement pods"
        terms = terms_of(self._settings, request)
        until = terms.booked_until(request) or self._now + terms.booking_seconds
        return f"{request.title} until {clock_time(until)}"


def displaced_by(snapshot: Snapshot, request: Request, sets: tuple[PodSet, ...]) -> list[Victim]:
    """The bookings and kept slots that a request which does not fit may displace, and then would."""
    if not snapshot.settings.preempt_bookings or any(
        each.shape.preemption_policy == "Never" for each in sets
    ):
        return []

    def attempt() -> list[str]:
        found = fit(Placer(snapshot), request, sets, empty_slots(sets, 0))
        return [slot.node for slot in found.slots] if isinstance(found, Fit) else []

    with snapshot.what_if():
        lift_kept_room(snapshot, request, sets)
        return victims_for(snapshot, priority_of(sets), attempt, with_kept_slots=True)
