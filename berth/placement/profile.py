"""Which rules apply to a pod."""

from berth.model.shape import Shape
from berth.placement.rule import Rule
from berth.placement.rules import RULES
from berth.placement.snapshot import Snapshot


def rules_for(snapshot: Snapshot, shape: Shape) -> tuple[Rule, ...]:
    """The rules of the pod's profile, in the order in which they run."""
    return RULES
