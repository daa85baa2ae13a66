"""The contract between a filter rule and every feature that obeys it.

Batches, wake-ups, preemption, bookings, kept room, scale-up, `why` and `plan` know a rule only through
`Rule`. Most rules need just `cures` and `rejections`: every other member has a safe default.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

from berth.model.cures import PLACED, RELEASED
from berth.model.hold import Hold
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.model.requests.booking import SPENT
from berth.model.shape import Shape
from berth.placement.arrays import Mask
from berth.placement.plugin import Plugin
from berth.placement.snapshot import Snapshot
from berth.placement.stock import Stock
from berth.placement.time_limit import paced


class Reason(NamedTuple):
    """Why a pod is refused. Code may read `code` and `objects`. The text is only for people."""

    code: str
    template: str
    objects: tuple[tuple[str, str], ...] = ()
    """What it concerns, each under a name that the template may use, as in `'claim "{claim}" not found'`."""

    @classmethod
    def of(cls, given: "Reason | str") -> "Reason":
        """A plain string serves as both code and text."""
        return given if isinstance(given, Reason) else cls(given, given)

    def about(self, **objects: str) -> "Reason":
        return self._replace(objects=(*self.objects, *objects.items()))

    def __str__(self) -> str:
        return self.template.format_map(dict(self.objects)) if self.objects else self.template


class Rejection(NamedTuple):
    reason: Reason | str
    nodes: Mask
    unresolvable: Mask | bool = True
    """Where evicting pods would not help, so that preemption does not try."""


class Topology(NamedTuple):
    """How a rule groups nodes into domains."""

    key: str
    """The node label."""
    compared: Mask | None = None
    """If it compares domains with each other, the nodes that take part."""


class PreBind(Enum):
    """What can be written to the API server between a pod's commit and its Binding, in this order."""

    BIND_VOLUMES = auto()
    ALLOCATE_DEVICES = auto()
    NEGOTIATE_DEVICES = auto()
    RECORD_PERMIT = auto()


class PostFilter(NamedTuple):
    remark: Reason | None
    is_last: bool = False
    """Nothing is said after it, not even about preemption."""


class Rule(Plugin):
    """One filter. Its verdict may depend on the pod's shape, never on which pod of that shape is asking."""

    cures: frozenset[str] = frozenset({NODES.name})
    """The changes that can turn its refusal into a pass. With no RELEASED or PLACED, it reads no pods."""
    sums: ClassVar[bool] = False
    """It only compares requests with the nodes' totals, which the ledger checks again at every commit."""
    runs_first: ClassVar[bool] = False
    """It runs before all filters, in whatever order a profile puts those."""
    required: ClassVar[bool] = False
    """No profile may turn it off."""
    stock: ClassVar[Stock | None] = None
    """If the rule has a stock, pods can preempt for what `reserve` hands out, and kept room covers it."""

    @property
    def reads_pods(self) -> bool:
        """Whether it reads more of the placed pods than their totals."""
        return not self.sums and (RELEASED in self.cures or PLACED in self.cures)

    def adjust(self, shape: Shape) -> Shape:
        """The shape by which a pod is judged, and charged until it is bound. It must be safe to repeat."""
        return shape

    def pre_filter(self, snapshot: Snapshot, pod: Pod) -> Reason | str | None:
        """A reason that rules out every node. If there is one, the methods that give nodes are not called."""
        return None

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        """The nodes ruled out. Only those among `candidates`, which passed the earlier rules, matter."""
        return ()

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        """Whether placing any other pod could turn a pass into a refusal, in a way that is not a sum."""
        return False

    def affected_by(self, snapshot: Snapshot, pod: Pod, other: Shape) -> bool:
        """Whether a pod of that shape can change the verdict. A needless yes costs only time."""
        return self.couples(snapshot, pod)

    def ineligible(self, snapshot: Snapshot, pod: Pod) -> Iterable[Mask]:
        """The nodes that it refuses whichever pods come or go. No room is kept there."""
        rejections = () if self.reads_pods else self.rejections(snapshot, pod, snapshot.nodes.present)
        return (each.nodes for each in rejections)

    def after_evictions(
        self, snapshot: Snapshot, pod: Pod, evictable: Sequence[Hold]
    ) -> Iterable[Rejection] | None:
        """The nodes that it would surely refuse if each lost its own `evictable` pods.

        With None, preemption finds out node by node, and takes an unresolvable rejection as final.
        """
        return None

    def lost_slots(self, snapshot: Snapshot, slots: Sequence[Hold]) -> Iterable[Hold]:
        """Those of one pod set's slots that their pods could no longer use."""
        pod, nodes = slots[0].pod, snapshot.nodes
        if self.pre_filter(snapshot, pod):
            return []  # another node would not help
        if not self.reads_pods or PLACED in self.cures:  # the pods that would cure it may be on their way
            return slots_on(snapshot, slots, self.ineligible(snapshot, pod))
        rejected = (each.nodes for each in self.rejections(snapshot, pod, nodes.present))
        return [slot for slot in paced(slots_on(snapshot, slots, rejected)) if self._refuses(snapshot, slot)]

    def topologies(self, snapshot: Snapshot, shape: Shape) -> Iterable[Topology]:
        """All that it sees of a node, if its verdict depends on the order in which pods are placed.

        A slot of a large plan may then move to a node that looks the same. With none, the plan is made again.
        """
        return ()

    def relaxed(self, shape: Shape) -> Shape:
        """The shape without the constraints that `topologies` describes."""
        return shape

    def reserve(self, snapshot: Snapshot, pod: Pod, row: int, booked: Mapping[str, Any]) -> dict[str, Any]:
        """What a coupled pod gets along with the node, for `Hold.takes`. `booked` is what its slot had."""
        return {}

    def pre_bind(self, hold: Hold) -> PreBind | None:
        """What must be written before the pod's Binding."""
        return None

    def post_filter(self, pod: Pod, *, filtered: bool, reached: bool) -> PostFilter | None:
        """What it adds to a refusal. `reached`: its `pre_filter` ran. `filtered`: every one passed."""
        return None

    def _refuses(self, snapshot: Snapshot, slot: Hold) -> bool:
        """Whether it refuses the slot's node when the slot itself is not counted."""
        row = snapshot.nodes.row_of[slot.node]
        with snapshot.what_if():
            for each in list(snapshot.holds_at[row]):
                if each == slot.id or each.startswith(SPENT):
                    snapshot.drop_hold(each)
            return any(
                each.nodes[row] for each in self.rejections(snapshot, slot.pod, snapshot.nodes.only(row))
            )


def slots_on(snapshot: Snapshot, slots: Sequence[Hold], masks: Iterable[Mask]) -> list[Hold]:
    nodes = snapshot.nodes
    names = {nodes.names[row] for mask in masks for row in (mask & nodes.present).nonzero()[0].tolist()}
    return [slot for slot in slots if slot.node in names] if names else []
