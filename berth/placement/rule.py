"""What a filter rule and a score look like."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.placement.arrays import Mask, Scores
from berth.placement.snapshot import Snapshot


class Rejection(NamedTuple):
    reason: str
    """In kube-scheduler's words."""
    nodes: Mask
    hopeless: Mask | bool = True
    """Where evicting pods would not help."""


class Rule:
    """One filter. Its verdict may depend on the pod's shape, never on which pod of that shape is asking."""

    plugin: ClassVar[str]
    """Its name in a KubeSchedulerConfiguration. Several rules may share one. By default, the class's name."""
    cures: ClassVar[frozenset[str]] = frozenset({NODES.name})
    """The changes after which a pod that this rule refused is looked at again."""

    def __init_subclass__(cls) -> None:
        cls.plugin = vars(cls).get("plugin", cls.__name__)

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


class Score:
    """One preference. `points` run from 0 to 100 over the feasible nodes."""

    weight: ClassVar[int] = 1

    def points(self, snapshot: Snapshot, pod: Pod, feasible: Mask) -> Scores | None:
        """None if the pod has no such preference."""
        raise NotImplementedError

    def shifts(self, snapshot: Snapshot, pod: Pod) -> bool:
        """Whether placing a pod of this shape changes the points of the next."""
        return False
