"""What a filter rule looks like."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.plugin import Plugin
from berth.placement.snapshot import Snapshot


class Rejection(NamedTuple):
    reason: str
    """In kube-scheduler's words."""
    nodes: Mask
    hopeless: Mask | bool = True
    """Where evicting pods would not help."""


class Rule(Plugin):
    """One filter. Its verdict may depend on the pod's shape, never on which pod of that shape is asking."""

    cures: ClassVar[frozenset[str]] = frozenset({NODES.name})
    """The changes after which a pod that this rule refused is looked at again."""

    def objection(self, snapshot: Snapshot, pod: Pod) -> str:
        """A reason that rules out every node at once, or nothing."""
        return ""

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        """The nodes ruled out. Only those among `candidates`, which passed the earlier rules, matter."""
        return ()

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        """Whether placing any other pod could turn a pass into a failure, in a way that is not a sum."""
        return False

    def take(self, snapshot: Snapshot, pod: Pod, row: int) -> dict[str, Any]:
        """What a coupled pod gets along with the node, for `Hold.takes`."""
        return {}

    def inherit(self, snapshot: Snapshot, pod: Pod, row: int, booked: Mapping[str, Any]) -> dict[str, Any]:
        """The same for a pod that takes the place of a slot that had `booked`."""
        return self.take(snapshot, pod, row)
