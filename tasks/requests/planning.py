"""Plans each request's change to the ledger on the snapshot, each plan resting on those before it."""

from collections.abc import Hashable, Sequence

from berth.model.kinds import REQUESTS
from berth.model.requests.admission import Absent
from berth.model.requests.booking import PodSet, Slot, empty_slots, slot_id, slot_name
from berth.model.requests.request import PROVISIONED
from berth.placement.bookings.damage import damaged
from berth.placement.bookings.fitting import Fit, Miss, fit, occupy
from berth.placement.bookings.keeping import kept_room, lift_kept_room, priority_of, room_to_keep
from berth.placement.bookings.measuring import SOURCES, Unbuildable, measured
from berth.placement.bookings.seating import given_up
from berth.placement.bookings.shortage import explain
from berth.placement.placer import Placer
from berth.policy.requests.patience import spell_of
from berth.policy.requests.status import clock_time
from berth.policy.requests.terms import may_order, terms_of
from berth.policy.requests.verdict import Obstacle, needs_room
from state.bookings import Change
from state.queue import Park
from tasks.relists import await_list, is_really_gone
from tasks.requests.case import Case
from tasks.requests.waking import park_for_room
from tasks.runtime import Runtime
from tasks.scale_up.ordering import Buyer


class Planner:
    def __init__(self, runtime: Runtime, placer: Placer, now: float) -> None:
        self.runtime = runtime
        self.placer = placer
        self.snapshot = placer.snapshot
        self.now = now
        self._buyer = Buyer(runtime, placer, now)
        self._misses: dict[Hashable, tuple[Miss, str]] = {}

    def plan(self, cases: Sequence[Case]) -> list[Change]:
        """Notes in each case what stands in its way. Leaves the snapshot as it was."""
        line = [
            (case, sets)
            for case in cases
            if needs_room(case.request, case.terms, case.booking, self.now) and (sets := self._measure(case))
        ]
        # What was promised comes first, then priority, then age.
        line.sort(key=lambda each: (not each[0].booking.sets, -priority_of(each[1]), each[0].request.created))
        with self.snapshot.what_if():
            return [change for case, sets in line if (change := self._plan(case, sets))]

    def _measure(self, case: Case) -> tuple[PodSet, ...]:
        try:
            sets = case.booking.sets or measured(self.snapshot, case.request)
        except Unbuildable as error:
            case.obstacle = Obstacle(str(error), "FailedToCreatePods", final=True)
        except Absent as error:
            self._wait_for(case, error)
        else:
            case.priority = priority_of(sets)
            return sets
        return ()

    def _wait_for(self, case: Case, absent: Absent) -> None:
        kind = SOURCES[absent.kind]
        if not is_really_gone(self.runtime, case.item, kind):
            case.park = await_list(self.runtime, case.item, kind)
            return
        case.park = Park(case.request.uid, frozenset({kind.name}), self.snapshot.position)
        case.wake_at = case.request.created + self.runtime.settings.template_wait
        if self.now < case.wake_at:
            case.obstacle = Obstacle(f"{absent}; waiting for it", "FailedToCheckCapacity")
        else:
            case.obstacle = Obstacle(str(absent), "FailedToCreatePods", final=True)

    def _plan(self, case: Case, sets: tuple[PodSet, ...]) -> Change | None:
        request, booking, snapshot = case.request, case.booking, self.snapshot
        broken = damaged(snapshot, request, booking)
        vacated = broken + booking.roomless
        wanted = _anew(vacated, booking.revision) if booking.sets else empty_slots(sets, booking.revision + 1)
        if not wanted:
            return None
        if not booking.sets and (booking.has_pods or request.since(PROVISIONED)):
            # The slots come first, with no room, so that pods that already run use theirs and need none.
            return Change(request, booking.revision, sets, wanted)
        for slot in broken:  # its room stays taken until that is recorded, but its pod is to go elsewhere
            hold = snapshot.holds[slot_id(request.uid, slot.name)]
            snapshot.drop_hold(hold.id)
            snapshot.put_hold(given_up(hold)._replace(takes={}))
        found, message = self._fit(case, sets, wanted)
        if isinstance(found, Fit):
            self._misses.clear()
            occupy(snapshot, found.placements)
            coupled = any(each.coupled for each in found.placements)
            return Change(request, booking.revision, found.sets, found.slots, vacated, coupled)
        if not may_order(self.runtime.settings, case.request):
            return self._miss(case, sets, broken, message)
        plan, news = self._buyer.buy(case, wanted, found, is_damaged=bool(broken))
        if plan is None:
            return self._miss(case, sets, broken, f"{message}; {news}")
        case.obstacle = Obstacle(news)
        case.park = park_for_room(self.runtime, request, sets, alone=True)._replace(gist="")
        if not (plan.placements or broken):
            return None
        self._misses.clear()
        occupy(snapshot, plan.placements)
        coupled = any(each.coupled for each in plan.placements)
        return Change(request, booking.revision, plan.sets, plan.slots, vacated, coupled)

    def _fit(self, case: Case, sets: tuple[PodSet, ...], wanted: Sequence[Slot]) -> tuple[Fit | Miss, str]:
        """With a miss comes its explanation. A backlog of alike requests costs one search."""
        request, snapshot = case.request, self.snapshot
        is_ordinary = (
            not case.booking.sets
            and not kept_room(snapshot)
            and not may_order(self.runtime.settings, case.request)
        )
        alike = (request.namespace, request.pod_sets) if is_ordinary else request.uid
        if alike not in self._misses:
            with snapshot.what_if():
                lift_kept_room(snapshot, request, sets)
                for within in self._buyer.open_nodes(case, sets):
                    found = fit(self.placer, request, sets, wanted, within)
                    if isinstance(found, Fit):
                        return found, ""
                    miss = found
                self._misses[alike] = miss, explain(snapshot, request, miss, self._describe)
        return self._misses[alike]

    def _miss(self, case: Case, sets: tuple[PodSet, ...], broken: list[Slot], message: str) -> Change | None:
        """Free room will not do, and no nodes are on their way."""
        request, booking = case.request, case.booking
        is_promised = bool(request.since(PROVISIONED))
        case.obstacle = Obstacle(message, final=not case.terms.retries)
        if not booking.sets:
            spell = spell_of(self.runtime.settings, request, self.now)
            case.wake_at, case.keep_until = min(case.wake_at, spell.ends), spell.ends
            case.keep = room_to_keep(self.snapshot, request, sets) if spell.keeps else []
        case.park = park_for_room(self.runtime, request, sets, alone=bool(case.keep))
        if booking.sets:  # only an attempt can tell what the rest of it needs
            case.park = case.park._replace(group=request.uid, gist="")
        # A booking that nobody has been told of is given up whole.
        lost = broken if is_promised or booking.has_pods else [slot for slot in booking.slots if slot.node]
        return Change(request, booking.revision, sets, _anew(lost, booking.revision), lost) if lost else None

    def _describe(self, uid: str) -> str:
        request = self.snapshot.objects(REQUESTS).get(uid)
        if request is None:
            return "a request that is being deleted"
        terms = terms_of(self.runtime.settings, request)
        until = terms.booked_until(request) or self.now + terms.booking_seconds
        return f"{request.title} until {clock_time(until)}"


def _anew(slots: Sequence[Slot], revision: int) -> tuple[Slot, ...]:
    """Slots with no room, to stand in for these from the next revision on."""
    return tuple(Slot(slot_name(revision + 1, number), slot.set) for number, slot in enumerate(slots))
