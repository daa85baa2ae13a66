"""A hold: room on a node, and who has it."""

from collections.abc import Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from berth.model.pod import Pod
from berth.model.quantity import Amounts, larger
from berth.model.shape import shape_of

NOTHING: Mapping[str, Any] = MappingProxyType({})
UNKNOWN_POD = Pod(shape_of({"namespace": "(unknown)", "priority": 2**31 - 1}), "", "(set aside)")
"""No namespace has this name, and no class so high a priority: nothing can preempt it."""


class HoldState(StrEnum):
    BOUND = "bound"
    BINDING = "binding"
    """Its Binding may have been sent, so only the API server's answer can release it."""
    SLOT = "slot"
    """Booked for a pod that has yet to come."""
    NOMINATED = "nominated"
    """Outside the node's totals: it expires, and counts only against pods of equal or lower priority."""


class Hold(NamedTuple):
    id: str
    node: str
    state: HoldState
    amounts: Amounts
    pod: Pod
    """The pod that has the room, or one that stands for the pod to come."""
    takes: Mapping[str, Any] = NOTHING
    """What else was chosen with the node, such as volumes or devices: JSON, by the rule that chose it."""
    version: str = ""
    """The pod's resourceVersion that its Binding carries."""
    since: float = 0
    """When the ledger first had it, by Redis's clock."""
    slot: str = ""
    """For a commit: the id of the slot whose place it takes."""
    kept: bool = False
    """It is an open slot that is kept for a replacement, which a preemptor may take."""


def hold_for(pod: Pod, node: str, state: HoldState) -> Hold:
    runner = pod.shape.runner
    amounts = larger(pod.shape.requests, runner.guest) if runner and pod.node else pod.shape.requests
    return Hold(pod.uid, node, state, amounts, pod, version=pod.version)


def room_only(hold: Hold) -> Hold:
    """Keeps the room of a pod that had to be set aside."""
    return hold._replace(pod=UNKNOWN_POD._replace(uid=hold.id))


def nomination_id(holder: str) -> str:
    return f"nominated/{holder}"


def is_growth(hold: Hold) -> bool:
    """Whether it keeps room for what a VM has asked and not yet got. `lib/runners.lua` makes these."""
    return hold.id.startswith("nominated/growth/")


def nomination_for(holder: str, pod: Pod, node: str, amounts: Amounts | None = None) -> Hold:
    """Keeps `amounts`, by default the pod's requests, from pods of the pod's priority or lower."""
    kept = pod.shape.requests if amounts is None else amounts
    return Hold(nomination_id(holder), node, HoldState.NOMINATED, kept, pod)
