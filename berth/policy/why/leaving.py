"""The holds that are about to go with nobody's help: pods being deleted, and preemptors' victims."""

from collections.abc import Sequence

from berth.model.hold import Hold, nomination_id
from berth.model.pod import Pod
from berth.placement.nominees import Nominees
from berth.placement.snapshot import Snapshot
from berth.policy.plans.preempting import Preemption, named_by


def lift_leaving(snapshot: Snapshot) -> list[Hold]:
    """Takes them out, and gives them. Use it inside `what_if`."""
    victims = snapshot.view(Nominees).victims
    leaving = [hold for hold in snapshot.holds.values() if hold.pod.terminating or hold.id in victims]
    for hold in leaving:
        snapshot.drop_hold(hold.id)
    return leaving


def under_way(snapshot: Snapshot, pods: Sequence[Pod]) -> Preemption | None:
    """That of the pods' nominations, if each pod has one."""
    nominations = [each for pod in pods if (each := snapshot.nominations.get(nomination_id(pod.uid)))]
    return named_by(snapshot, nominations) if len(nominations) == len(pods) else None
