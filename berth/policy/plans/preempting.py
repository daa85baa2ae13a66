"""Whom waiting work would preempt. Each function adds its nominations, so use it inside `what_if`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from berth.model.hold import Hold
from berth.model.pod import Pod
from berth.model.victims import victims_of
from berth.placement.gangs.gang import Gang
from berth.placement.placer import Placement, Placer
from berth.placement.preemption.placer import PreemptingPlacer
from berth.placement.snapshot import Snapshot
from berth.policy.gangs.planning import Shortfall, plan
from berth.policy.gangs.preempting import preempt


class Preemption(NamedTuple):
    victims: list[Hold]
    nodes: set[str]
    """Where the preemptors go. A gang that is a victim may be on others too."""


def named_by(snapshot: Snapshot, nominations: Sequence[Hold]) -> Preemption | None:
    """None if all their victims have gone."""
    named = dict.fromkeys(uid for each in nominations for uid in victims_of(each))
    victims = [snapshot.holds[uid] for uid in named if uid in snapshot.holds]
    return Preemption(victims, {each.node for each in nominations}) if victims else None


def by_pods(snapshot: Snapshot, pods: Iterable[Pod]) -> Preemption | None:
    """None unless each pod would then have room."""
    left, nominations = {pod.uid: pod for pod in pods}, list[Hold]()
    while left:  # one placer preempts only as often as one batch may
        placer = PreemptingPlacer(snapshot)
        for pod, decision in placer.place(list(left.values())):
            if (made := placer.renominations.get(pod.uid)) and made.nomination:
                nominations.append(made.nomination)
            elif not isinstance(decision, Placement):
                return None
            del left[pod.uid]
    return named_by(snapshot, nominations)


def by_gang(snapshot: Snapshot, gang: Gang) -> Preemption | None:
    """For a complete gang. None unless its whole minimum would then have room."""
    placer = Placer(snapshot)
    if not isinstance(shortfall := plan(placer, gang), Shortfall):
        return None
    made = preempt(placer, gang, shortfall).renominations
    return named_by(snapshot, [each.nomination for each in made if each.nomination])
