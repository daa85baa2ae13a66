"""The holds that are about to go with nobody's help: pods being deleted, and preemptors' victims."""

from collections.abc import Sequence

from berth.model.hold import Hold, nomination_id
from berth.model.pod import Pod
from berth.model.victims import victims_of
from berth.placement.nominees import Nominees
from berth.placement.placer import Placement
from berth.placement.preemption.placer import PreemptingPlacer
from berth.placement.snapshot import Snapshot


def lift_leaving(snapshot: Snapshot) -> list[Hold]:
    """Takes them out, and gives them. Use it inside `what_if`."""
    victims = snapshot.view(Nominees).victims
    leaving = [hold for hold in snapshot.holds.values() if hold.pod.terminating or hold.id in victims]
    for hold in leaving:
        snapshot.drop_hold(hold.id)
    return leaving


def awaited_victims(snapshot: Snapshot, pods: Sequence[Pod]) -> list[Hold]:
    """Those that the pods' nominations name, if each pod has one."""
    nominations = [snapshot.nominations.get(nomination_id(pod.uid)) for pod in pods]
    named = (uid for each in nominations if each and all(nominations) for uid in victims_of(each))
    return [snapshot.holds[uid] for uid in dict.fromkeys(named) if uid in snapshot.holds]


def victims_to_be(snapshot: Snapshot, pods: Sequence[Pod]) -> list[Hold]:
    """Those that the pods would preempt, if each pod would then have room."""
    placer = PreemptingPlacer(snapshot)
    with snapshot.what_if():
        placed = sum(isinstance(each, Placement) for _, each in placer.place(pods))
    nominations = [each.nomination for each in placer.renominations.values() if each.nomination]
    if placed + len(nominations) < len(pods):
        return []
    named = dict.fromkeys(uid for each in nominations for uid in victims_of(each))
    return [snapshot.holds[uid] for uid in named if uid in snapshot.holds]
