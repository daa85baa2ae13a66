"""The pods that a new node runs from its start. They come whatever is booked, so room is left for them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from berth.model.base import Raw, qualified
from berth.model.daemon import daemon_name
from berth.model.hold import Hold, HoldState, hold_for
from berth.model.node import Node
from berth.model.pod import UNREADABLE, Pod
from berth.model.quantity import larger
from berth.model.requests.template import PodTemplate
from berth.model.taints import lasting_taints, untolerated_taint
from berth.placement.bookings.pod_sets import defaults_in, template_shape
from berth.placement.matching import wanted_by
from berth.placement.nominees import copies_fitting
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import check_time
from berth.policy.scale_up.majority import most_have

# A DaemonSet's pod takes its room whatever else its spec has, even fields that Berth does not know.
_SIZE_AND_PLACE = frozenset(
    """
    affinity containers hostNetwork initContainers nodeName nodeSelector overhead priorityClassName
    resources runtimeClassName tolerations
    """.split()  # noqa: SIM905
)


def daemon_templates(daemon_sets: Iterable[Raw]) -> dict[str, PodTemplate]:
    """By namespace and name."""
    templates = {}
    for raw in daemon_sets:
        with suppress(*UNREADABLE):
            metadata, template = raw["metadata"], raw["spec"]["template"]
            spec = {name: value for name, value in template["spec"].items() if name in _SIZE_AND_PLACE}
            found = PodTemplate.cut({"metadata": metadata, "template": template | {"spec": spec}})
            templates[qualified(found.namespace, metadata["name"])] = found
    return templates


def daemon_pods(snapshot: Snapshot, daemon_sets: Mapping[str, PodTemplate]) -> list[Pod]:
    """A pod of each DaemonSet, less those whose pods the API server would refuse."""
    pods = []
    for key, template in daemon_sets.items():
        check_time()
        with suppress(*UNREADABLE):
            name = key.partition("/")[2]
            shape = template_shape(template, defaults_in(snapshot, template.namespace))
            pods.append(Pod(uid=key, name=name, shape=shape.changed(daemon=daemon_name("DaemonSet", name))))
    return pods


def daemons_of(snapshot: Snapshot, node: Node, like: Sequence[Node], declared: Sequence[Pod]) -> list[Pod]:
    """What a node in the snapshot will run: `declared` DaemonSets, and what most nodes `like` it run.

    Those show what no DaemonSet's template does: static pods, the pods of other controllers of that sort,
    and what webhooks add.
    """
    seen = most_have([{_key(pod): pod for pod in _running(snapshot, each)} for each in like])
    found = {key: sorted(pods, key=_size)[(len(pods) - 1) // 2] for key, pods in seen.items()}
    for pod in declared:
        usual = found.pop(_key(pod), pod)
        if _comes_to(snapshot, pod, node):
            requests = larger(pod.shape.requests, usual.shape.requests)
            found[_key(pod)] = pod._replace(shape=pod.shape.changed(requests=requests))
    return list(found.values())


def expect_daemons(snapshot: Snapshot, node: Node, usual: Sequence[Pod], declared: Sequence[Pod]) -> None:
    """Charges a new node for the daemons that are still to come, as most do only once it is Ready.

    `usual` are those of its group's nodes, whose labels it may have yet to get. Use it inside `what_if`.
    """
    coming = {_key(pod): pod for pod in (*daemons_of(snapshot, node, (), declared), *usual)}
    present = [hold.pod for hold in _holds(snapshot, node) if hold.state is not HoldState.SLOT]
    for pod in coming.values():
        check_time()
        has_come = any(_is_copy(each, pod) for each in present)
        if not has_come and copies_fitting(snapshot, pod)[snapshot.nodes.row_of[node.name]]:
            put_daemon(snapshot, pod, node.name)


def put_daemon(snapshot: Snapshot, daemon: Pod, node: str) -> None:
    copy = daemon._replace(uid=f"{node}/{daemon.uid}")
    snapshot.put_hold(hold_for(copy, node, HoldState.BOUND))


def _comes_to(snapshot: Snapshot, pod: Pod, node: Node) -> bool:
    """Whether the DaemonSet controller makes it there. That asks no scheduler, so no rule applies."""
    check_time()
    taints = lasting_taints(node, snapshot.settings.startup_taints)
    is_wanted = wanted_by(snapshot.nodes, pod.shape)[snapshot.nodes.row_of[node.name]]
    return bool(is_wanted) and not untolerated_taint(taints, pod.shape.tolerations)


def _holds(snapshot: Snapshot, node: Node) -> Iterable[Hold]:
    return snapshot.holds_at.get(snapshot.nodes.row_of[node.name], {}).values()


def _running(snapshot: Snapshot, node: Node) -> list[Pod]:
    return [hold.pod for hold in _holds(snapshot, node) if hold.pod.shape.daemon and not hold.pod.terminating]


def _is_copy(pod: Pod, daemon: Pod) -> bool:
    if pod.shape.daemon:
        return _key(pod) == _key(daemon)
    # A DaemonSet adopts the pods that have its labels and no controller.
    labels = daemon.shape.labels
    return pod.namespace == daemon.namespace and bool(labels) and labels.items() <= pod.shape.labels.items()


def _key(pod: Pod) -> tuple[str, str]:
    return pod.namespace, pod.shape.daemon


def _size(pod: Pod) -> list[tuple[str, int]]:
    return sorted(pod.shape.requests.items())
