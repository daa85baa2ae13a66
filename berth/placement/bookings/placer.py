"""A placer that asks bookings to make way before it preempts any pod.

It only notes what they are to do. The pod is refused, and gets its node once their statuses are written.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from berth.model.cures import BOOKED, PLACED, RELEASED
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.placement.bookings.booked import Booked, announcements, lift_spent
from berth.placement.bookings.consumers import sets_open_to, slots_left
from berth.placement.bookings.displacing import Victim, victims_for
from berth.placement.bookings.moving import ReadBookings, moves_for_consumers
from berth.placement.filtering import Cause, Refusal, Verdict, filter_nodes
from berth.placement.placer import Decision
from berth.placement.preemption.placer import PreemptingPlacer
from berth.placement.snapshot import Snapshot

_CURES = frozenset({NODES.name, RELEASED, BOOKED})
_MOVING = Refusal("waiting for its booked room to be moved to a node that it can use", _CURES)
_DISPLACING = Refusal("waiting for a booking of lower priority to give up its room", _CURES | {PLACED})


class _Way(NamedTuple):
    """How bookings make way for a pod. With no moves or victims, that has begun and it need only wait."""

    refusal: Refusal
    needs_moves: bool = False
    victims: Sequence[Victim] = ()


class BookingPlacer(PreemptingPlacer):
    def __init__(
        self,
        snapshot: Snapshot,
        read: ReadBookings,
        seed: int | None = None,
        is_late: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__(snapshot, seed, is_late)
        self.read = read
        self.pinned: dict[str, Pod] = {}
        """By UID, the consumers for which slots are to be moved."""
        self.victims: dict[str, Victim] = {}
        """By UID, the bookings that are to be displaced."""

    def _headroom_when_full(self, pod: Pod, verdict: Verdict) -> int | Refusal:
        if way := self._way_for(pod, verdict):
            return 1 if way.needs_moves or way.victims else way.refusal
        return super()._headroom_when_full(pod, verdict)

    def _refuse(self, pods: Sequence[Pod], verdict: Verdict) -> Iterator[Decision]:
        if not (way := self._way_for(pods[0], verdict)):
            return super()._refuse(pods, verdict)
        self.pinned |= {pod.uid: pod for pod in pods if way.needs_moves}
        self.victims |= {each.request.uid: each for each in way.victims}
        return ((pod, way.refusal) for pod in pods)

    def _refusal(self, pod: Pod, verdict: Verdict, preemption: Sequence[Cause]) -> Refusal:
        """It also waits for what may yet let a booking make way. For a slot, that is room on any node."""
        snapshot, refusal = self.snapshot, super()._refusal(pod, verdict, preemption)
        if pod.shape.ticket and sets_open_to(snapshot, pod):
            return refusal._replace(cures=refusal.cures | _CURES | announcements(snapshot))
        if snapshot.settings.preempt_bookings:
            return refusal._replace(cures=refusal.cures | announcements(snapshot))
        return refusal

    def _way_for(self, pod: Pod, verdict: Verdict) -> _Way | None:
        if verdict.pre_filter:
            return None
        if pod.shape.ticket and (way := self._by_moving(pod)):
            return way
        return self._by_displacing(pod, verdict) if self.snapshot.settings.preempt_bookings else None

    def _by_moving(self, pod: Pod) -> _Way | None:
        snapshot = self.snapshot
        if not sets_open_to(snapshot, pod):
            return None
        with snapshot.what_if():
            if (has_spent := lift_spent(snapshot)) and slots_left(snapshot, pod):
                return _Way(_MOVING)
        if moves_for_consumers(snapshot, self.read, [pod]):
            return _Way(_MOVING, needs_moves=True)
        with snapshot.what_if():
            lift_spent(snapshot)
            return _Way(_MOVING) if has_spent and moves_for_consumers(snapshot, self.read, [pod]) else None

    def _by_displacing(self, pod: Pod, verdict: Verdict) -> _Way | None:
        """A booking goes before any pod that runs, and with such pods only if neither alone will do."""
        snapshot = self.snapshot
        if not snapshot.view(Booked).open or self._why_not_now(pod, verdict):
            return None

        def in_free_room() -> list[str]:
            rows = filter_nodes(snapshot, pod).feasible.nonzero()[0]
            return [snapshot.nodes.names[row] for row in rows[:1]]

        def with_evictions() -> list[str]:
            found = next(self._search(pod, filter_nodes(snapshot, pod)).candidates(), None)
            return in_free_room() or ([found.node] if found else [])

        priority = pod.shape.priority
        victims = victims_for(snapshot, priority, in_free_room)
        if not victims and not with_evictions():
            victims = victims_for(snapshot, priority, with_evictions)
        return (
            _Way(_DISPLACING, victims=[each for each in victims if not each.is_marked]) if victims else None
        )
