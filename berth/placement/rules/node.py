"""The rules that compare a pod with the Node object and its totals."""

from collections.abc import Iterable

import numpy as np

from berth.model.cures import RELEASED
from berth.model.features import HOST_NETWORK_USERS
from berth.model.kinds import DEVICE_CLASSES, NODES, SERVER
from berth.model.node import CORDON, Taint
from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.arguments import FitArgs, NodeAffinityArgs
from berth.placement.arrays import Mask
from berth.placement.matching import barred, matching_selector, named_nodes, wanted_by
from berth.placement.nominees import room_for
from berth.placement.rule import PostFilter, Reason, Rejection, Rule
from berth.placement.rules.devices import Devices
from berth.placement.snapshot import Snapshot
from berth.placement.versions import is_known_before

_UNSUPPORTED = Reason("Unsupported", "{problem}")
_CONFLICT = Reason("NodeNamesConflict", "pod affinity terms conflict")
_NOT_NAMED = Reason("NodeNotNamed", "node(s) didn't satisfy plugin(s) [NodeAffinity]")
_CORDONED = Reason("NodeUnschedulable", "node(s) were unschedulable")
_TAINTED = Reason("UntoleratedTaint", "node(s) had untolerated taint(s)")
_UNWANTED = Reason("NodeAffinityMismatch", "node(s) didn't match Pod's node affinity/selector")
_NOT_ALLOWED = Reason("AddedAffinityMismatch", "node(s) didn't match scheduler-enforced node affinity")
_TOO_MANY_PODS = Reason("TooManyPods", "Too many pods")
_INSUFFICIENT = Reason("InsufficientResource", "Insufficient {resource}")
_LACKS_FEATURES = Reason("FeaturesNotDeclared", "node(s) didn't match Pod's required features")
_CORDON = Taint(key=CORDON, effect="NoSchedule")


class Understood(Rule):
    """A pod that Berth does not fully understand is never placed."""

    plugin = "UnsupportedFields"
    runs_first = required = True
    cures = frozenset()

    def pre_filter(self, snapshot: Snapshot, pod: Pod) -> Reason | None:
        return _UNSUPPORTED.about(problem=pod.shape.problem) if pod.shape.problem else None

    def post_filter(self, pod: Pod, *, filtered: bool, reached: bool) -> PostFilter | None:
        return PostFilter(None, is_last=True) if pod.shape.problem else None


class Pinned(Rule):
    """A pod whose node affinity names its nodes is filtered on those nodes alone."""

    plugin = "NodeAffinity"
    runs_first = True

    def pre_filter(self, snapshot: Snapshot, pod: Pod) -> Reason | None:
        return _CONFLICT if named_nodes(pod.shape) == set() else None

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if names := named_nodes(pod.shape):
            yield Rejection(_NOT_NAMED, ~snapshot.nodes.named(names))


class Cordon(Rule):
    plugin = "NodeUnschedulable"

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not any(toleration.tolerates(_CORDON) for toleration in pod.shape.tolerations):
            nodes = snapshot.nodes
            cordoned = nodes.memo(
                "cordoned", lambda: nodes.column("cordon", lambda node: node.unschedulable).among([True])
            )
            yield Rejection(_CORDONED, cordoned)


class Taints(Rule):
    plugin = "TaintToleration"

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        yield Rejection(_TAINTED, barred(snapshot.nodes, pod.shape.tolerations))


class NodeAffinity(Rule):
    Args = NodeAffinityArgs
    args: NodeAffinityArgs

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        unwanted = ~wanted_by(snapshot.nodes, pod.shape)
        if added := self.args.added_affinity.required:
            allowed = matching_selector(snapshot.nodes, added)
            yield Rejection(_NOT_ALLOWED, ~allowed)
            unwanted &= allowed
        yield Rejection(_UNWANTED, unwanted)


class DeclaredFeatures(Rule):
    plugin = "NodeDeclaredFeatures"
    cures = frozenset({NODES.name, SERVER.name})

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not pod.shape.features:
            return
        needed = set(pod.shape.features)
        if is_known_before(snapshot, 36):  # 1.35 allows such pods behind a gate, but no kubelet declares it
            needed.discard(HOST_NETWORK_USERS)
        column = snapshot.nodes.column("features", lambda node: node.features)
        yield Rejection(_LACKS_FEATURES, column.measure(lambda has: len(needed.difference(has or ()))) > 0)


class Resources(Rule):
    plugin = "NodeResourcesFit"
    cures = frozenset({NODES.name, RELEASED, DEVICE_CLASSES.name})  # a class may come to serve a resource
    sums = required = True
    Args = FitArgs
    args: FitArgs

    def adjust(self, shape: Shape) -> Shape:
        """An ignored resource counts only for scores, so neither this rule nor the commit checks it.

        Once bound, the pod is charged in full. Until then another profile's pod may still get that resource,
        just as if it had come first.
        """
        if not (self.args.ignored_resources or self.args.ignored_resource_groups):
            return shape
        ignored = {name: amount for name, amount in shape.requests.items() if self.args.ignores(name)}
        checked = {name: amount for name, amount in shape.requests.items() if name not in ignored}
        return shape.changed(requests=checked, padding=shape.padding | ignored) if ignored else shape

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        for resource, room in room_for(snapshot, pod).items():
            wanted = pod.shape.requests[resource]
            if resource in snapshot.nodes.device_classes and not _allocates_devices(snapshot, pod):
                room = np.minimum(room, snapshot.nodes.allocatable[resource])
            if resource == "pods":
                yield Rejection(_TOO_MANY_PODS, room < wanted, unresolvable=False)
            elif np.count_nonzero(short := (room < wanted) & candidates):
                too_small = snapshot.nodes.ceiling(resource) < wanted
                yield Rejection(_INSUFFICIENT.about(resource=resource), short, too_small)


def _allocates_devices(snapshot: Snapshot, pod: Pod) -> bool:
    """A profile that turns devices off gets extended resources only from the nodes' allocatable."""
    from berth.placement.profile import rules_for  # profiles are made of these rules

    return any(isinstance(rule, Devices) for rule in rules_for(snapshot, pod.shape))
