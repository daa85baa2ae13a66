"""Finds room for all that a gang lacks of its minimum, or for none of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from berth.model.hold import nomination_id
from berth.model.pod import Pod
from berth.model.requests.booking import PodSet, stand_in
from berth.model.requests.request import PROVISIONED
from berth.model.victims import Renomination
from berth.placement.arrays import Mask
from berth.placement.bookings.fitting import Fit, Miss, bulk, fit, headroom
from berth.placement.bookings.index import Slots
from berth.placement.bookings.keeping import lift_kept_room
from berth.placement.gangs.gang import Gang, Quorum, membership_of
from berth.placement.gangs.index import domains_around
from berth.placement.gangs.min_resources import Deficit, deficits, pods_to_come
from berth.placement.placer import Decision, Placement, Placer
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced
from berth.policy.gangs.ask import Ask, alike, ask_for
from berth.policy.gangs.ordering import request_of_gang
from berth.policy.gangs.revising import LastPlan


class Change(NamedTuple):
    """What one commit does to the room that a gang holds."""

    placements: Sequence[Placement] = ()
    kept: Sequence[Placement] = ()
    """For members that have yet to come."""
    freed: Sequence[str] = ()
    """The names of its slots that these replace."""
    renominations: Sequence[Renomination] = ()
    """Of the members that wait for victims, or no longer do."""

    @property
    def preempts(self) -> bool:
        """Whether it has new victims, or new nodes."""
        return any(each.is_new for each in self.renominations)

    @property
    def is_empty(self) -> bool:
        return not (self.placements or self.kept or self.renominations)

    @property
    def takes_free_room(self) -> bool:
        outside_slots = sum(not each.hold.slot for each in self.placements)
        return bool(self.kept) or self.preempts or outside_slots > len(self.freed)


class Shortfall(NamedTuple):
    ask: Ask
    miss: Miss
    lacking: Sequence[Deficit] = ()
    """If its first pod may not start for want of its `minResources`."""
    to_come: tuple[PodSet, ...] = ()
    """With `lacking`: stand-ins for the pods that the `minResources` are for."""

    @property
    def pods(self) -> int:
        return sum(self.miss.short.values())


class _Missed(Exception):
    def __init__(self, shortfall: Shortfall) -> None:
        self.shortfall = shortfall


def ready(gang: Gang) -> list[Pod]:
    return [pod for pod in gang.waiting if not pod.gated]


def name_of(slot_id: str) -> str:
    return slot_id.rpartition("/")[2]


def is_complete(gang: Gang) -> bool:
    """Whether enough of its pods wait to make up the minimum."""
    return not gang.missing.less(map(membership_of, ready(gang))).size


def plan(placer: Placer, gang: Gang, last: LastPlan | None = None) -> Change | Shortfall:
    """For a complete gang. It adds the members' holds to the snapshot, so use it inside `what_if`."""
    shortfalls: list[Shortfall] = []
    for pods in _choices(placer.snapshot, gang):
        try:
            with placer.snapshot.atomic():
                for slot in gang.slots:  # no waiting pod could take these, but their room may help
                    placer.snapshot.drop_hold(slot.id)
                for pod in gang.waiting if placer.snapshot.nominations else ():
                    placer.snapshot.drop_hold(nomination_id(pod.uid))
                return Change(
                    _place(placer, gang, pods, last), freed=[name_of(slot.id) for slot in gang.slots]
                )
        except _Missed as missed:
            shortfalls.append(missed.shortfall)
    # Room is kept for the one that is chosen, and the first in line may include a pod that can never fit.
    return min(shortfalls[::-1], key=lambda each: each.pods)


def _choices(snapshot: Snapshot, gang: Gang) -> Iterator[list[Pod]]:
    """Which pods make up the minimum: the first in line or, failing those, the ones that fit most easily."""
    pods = ready(gang)
    yield (first := first_for(gang.missing, pods))
    if len(pods) == len(first):
        return
    groups = list(alike(snapshot, pods))
    request, sets, _ = ask_for(snapshot, gang, pods)
    room = [headroom(snapshot, each, stand_in(request, each.shape, "probe")) for each in paced(sets)]
    easiest = sorted(range(len(groups)), key=lambda index: (-room[index], bulk(snapshot, sets[index])))
    likely = [pod for index in easiest for pod in groups[index][: room[index]]]
    others = [pod for index in easiest for pod in groups[index][room[index] :]]
    second = first_for(gang.missing, likely + others)
    if {pod.uid for pod in second} != {pod.uid for pod in first}:
        yield second


def first_for(quorum: Quorum, pods: Sequence[Pod]) -> list[Pod]:
    roles, spare, chosen = Counter(quorum.roles), quorum.size - sum(quorum.roles.values()), []
    for pod in pods:
        if roles[role := membership_of(pod).role]:
            roles[role] -= 1
        elif spare:
            spare -= 1
        else:
            continue
        chosen.append(pod)
    return chosen


def _place(placer: Placer, gang: Gang, pods: Sequence[Pod], last: LastPlan | None) -> list[Placement]:
    snapshot = placer.snapshot
    booked = take_slots(placer, pods) or _take_ordered_slots(placer, gang, pods)
    if not (rest := [pod for pod in pods if pod.uid not in snapshot.holds]):
        return booked
    ask = ask_for(snapshot, gang, rest)
    with snapshot.what_if():
        lift_kept_room(snapshot, ask.request, ask.sets)
        wanted = gang.min_resources
        if wanted and (lacking := deficits(snapshot, wanted, rest[0])):
            miss = Miss(ask.sets, [], {0: 1})
            raise _Missed(Shortfall(ask, miss, lacking, pods_to_come(snapshot, wanted, rest[0])))
        found = fit_near(placer, gang, ask, last)
    if isinstance(found, Miss):
        raise _Missed(Shortfall(ask, found))
    placements = ask.for_members(found.placements)
    if wanted:  # sums over all nodes, which any other placement may change
        placements = [each._replace(coupled=True) for each in placements]
    for each in paced(placements):
        snapshot.put_hold(each.hold)
    return booked + placements


def take_slots(placer: Placer, pods: Sequence[Pod]) -> list[Placement]:
    """For those of the pods whose tickets lead to a slot that they can use."""
    snapshot = placer.snapshot
    tickets = {pod.shape.ticket for pod in pods} - {""}
    booked = {ticket for ticket in tickets if any(snapshot.view(Slots).open_to(ticket))}
    decisions = _InSlotsOnly(snapshot, placer.seed).place(pod for pod in pods if pod.shape.ticket in booked)
    return [each for _, each in decisions if isinstance(each, Placement)]


def _take_ordered_slots(placer: Placer, gang: Gang, pods: Sequence[Pod]) -> list[Placement]:
    """Those of the request that Berth made for the gang, which its pods do not name."""
    request = request_of_gang(placer.snapshot, gang.key)
    if not (request and request.since(PROVISIONED)):
        return []
    own, ticket = {pod.uid: pod for pod in pods}, request.tickets[0]
    found = take_slots(placer, [pod._replace(shape=pod.shape.changed(ticket=ticket)) for pod in pods])
    return [each._replace(hold=each.hold._replace(pod=own[each.hold.id])) for each in found]


class _InSlotsOnly(Placer):
    def _place_alike(self, pods: Sequence[Pod], within: Mask | None) -> Iterator[Decision]:
        return iter(())


def fit_near(placer: Placer, gang: Gang, ask: Ask, last: LastPlan | None = None) -> Fit | Miss:
    """In the domains that the gang prefers or, failing those, anywhere."""
    for within in _preferred_nodes(placer, gang, ask):
        found = (
            last.fit(placer, ask, within) if last else fit(placer, ask.request, ask.sets, ask.slots, within)
        )
        if isinstance(found, Fit):
            break
    return found


def _preferred_nodes(placer: Placer, gang: Gang, ask: Ask) -> Iterator[Mask | None]:
    """The sets of nodes to try in turn. The last is all of them."""
    snapshot = placer.snapshot
    if labels := {each.preferred or each.topology for each in ask.sets} - {""}:
        # Near the members that run. A new gang with more pods than its minimum goes where all of them fit.
        taken = [hold.node for hold in gang.placed]
        if not taken and len(pods := ready(gang)) > len(ask.pods):
            whole = ask_for(snapshot, gang, pods)
            taken = [
                each.hold.node for each in fit(placer, whole.request, whole.sets, whole.slots).placements
            ]
        if taken:
            yield domains_around(snapshot, taken, labels)
    yield None
