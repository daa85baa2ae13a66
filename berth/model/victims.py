"""A preemptor's nomination, which names the pods that must leave before it can have the room."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from berth.model.hold import NOTHING, Hold, nomination_for, nomination_id
from berth.model.pod import Pod

_VICTIMS = "victims"
_UNDELETABLE = "undeletable"


class Renomination(NamedTuple):
    """What an attempt makes of a pod's nomination."""

    pod: Pod
    nomination: Hold | None
    """None clears it."""
    displaced: tuple[Pod, ...] = ()
    """Preemptors of lower priority, which lose their nominations on that node."""
    is_new: bool = False


def preempting(pod: Pod, node: str, victims: Iterable[str], takes: Mapping[str, Any] = NOTHING) -> Hold:
    """`takes` is what it keeps beside its amounts."""
    return nomination_for(pod.uid, pod, node)._replace(takes={**takes, _VICTIMS: sorted(victims)})


def is_preemptors(nomination: Hold) -> bool:
    return _VICTIMS in nomination.takes


def victims_of(nomination: Hold) -> list[str]:
    """Their UIDs."""
    return list(nomination.takes.get(_VICTIMS, ()))


def undeletable(victim: Hold) -> Hold:
    """Marks a pod that the API server would not delete. It is a nomination of nothing, so that it expires."""
    return nomination_for(f"{_UNDELETABLE}/{victim.id}", victim.pod, victim.node, {})


def undeletable_id(uid: str) -> str:
    return nomination_id(f"{_UNDELETABLE}/{uid}")
