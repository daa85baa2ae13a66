"""Nominates the members of a gang whose whole minimum would fit once pods of lower priority are gone.

Each member gets a pod's nomination, so it keeps its room and outlives the ledger as a pod's does. One of them
names all the victims, which are then evicted together or not at all.
"""

from collections.abc import Sequence

from berth.model.hold import Hold, nomination_id
from berth.model.pod import Pod
from berth.model.victims import Renomination, preempting, victims_of
from berth.placement.bookings.keeping import lift_kept_room
from berth.placement.gangs.gang import Gang
from berth.placement.placer import Placer
from berth.placement.preemption.placer import displace, yet_to_go
from berth.placement.preemption.search import is_evictable
from berth.placement.profile import profile_of
from berth.placement.snapshot import Snapshot
from berth.policy.gangs.planning import Change, Shortfall, name_of, ready
from berth.policy.gangs.victims import Choice, VictimSearch


def nominations_of(snapshot: Snapshot, gang: Gang) -> list[Hold]:
    nominations = snapshot.nominations
    return [hold for pod in gang.waiting if nominations and (hold := nominations.get(nomination_id(pod.uid)))]


def as_preemptor(snapshot: Snapshot, gang: Gang) -> Pod | None:
    """Its member of the lowest priority, so that no two gangs each outrank the other. None if it may not."""
    pods = [*ready(gang), *(hold.pod for hold in gang.placed)]
    shapes = {pod.shape.common.key: pod.shape for pod in ready(gang)}.values()
    if any(each.preemption_policy == "Never" or not profile_of(snapshot, each).preempts for each in shapes):
        return None
    return min(pods, key=lambda pod: pod.shape.priority)


def withdraw(snapshot: Snapshot, gang: Gang) -> Change:
    """Ends its members' nominations, in the snapshot too."""
    own = nominations_of(snapshot, gang)
    for each in own:
        snapshot.drop_hold(each.id)
    return Change(renominations=[Renomination(each.pod, None) for each in own])


def preempt(placer: Placer, gang: Gang, shortfall: Shortfall) -> Change:
    """New or renewed nominations, or their end, or the gang's start on its nominated nodes.

    It adds the change to the snapshot, so use it inside `what_if`.
    """
    snapshot, own = placer.snapshot, nominations_of(placer.snapshot, gang)
    ended = withdraw(snapshot, gang)
    if (preemptor := as_preemptor(snapshot, gang)) is None:
        return ended
    nodes, awaited = {each.pod.uid: each.node for each in own}, _awaited(snapshot, own, preemptor)
    with snapshot.what_if():
        lift_kept_room(snapshot, shortfall.ask.request, shortfall.ask.sets)
        for slot in gang.slots:
            snapshot.drop_hold(slot.id)
        search = VictimSearch(placer, gang._replace(slots=()), shortfall, preemptor)
        start = search.on_nodes(nodes, ())
        choice = start or search.on_nodes(nodes, awaited) or search.best(awaited)
    if start:
        for slot in gang.slots:
            snapshot.drop_hold(slot.id)
        for each in start.placements:
            snapshot.put_hold(each.hold)
        return Change(start.placements, freed=[name_of(slot.id) for slot in gang.slots])
    if not choice:
        return ended
    renominations = _nominate(snapshot, choice, nodes, awaited)
    chosen = {each.pod.uid for each in renominations}
    return Change(
        renominations=[*(each for each in ended.renominations if each.pod.uid not in chosen), *renominations]
    )


def _awaited(snapshot: Snapshot, own: Sequence[Hold], preemptor: Pod) -> set[str]:
    """Its victims that have yet to go. If the ledger has lost their names, those are terminating there."""
    rows = {snapshot.nodes.row_of[each.node] for each in own}
    there = (hold for row in rows for hold in snapshot.holds_at.get(row, {}).values())
    return {
        *yet_to_go(snapshot, (each.pod for each in own), (uid for each in own for uid in victims_of(each))),
        *(hold.id for hold in there if hold.pod.terminating and is_evictable(hold, preemptor.shape.priority)),
    }


def _nominate(
    snapshot: Snapshot, choice: Choice, before: dict[str, str], awaited: set[str]
) -> list[Renomination]:
    """Only the last one names the victims, so all other members' statuses are written before any eviction."""
    holds = sorted((each.hold for each in choice.placements if not each.hold.slot), key=lambda hold: hold.id)
    is_new = not choice.victims <= awaited or any(before.get(hold.id) != hold.node for hold in holds)
    displaced = [displace(snapshot, hold.pod, hold.node) if is_new else () for hold in holds]
    renominations = []
    for hold in holds:
        is_last = hold is holds[-1]
        nomination = preempting(hold.pod, hold.node, choice.victims if is_last else (), choice.takes[hold.id])
        snapshot.put_hold(nomination)
        losers = tuple(pod for each in displaced for pod in each) if is_last else ()
        renominations.append(Renomination(hold.pod, nomination, losers, is_new and is_last))
    return renominations
