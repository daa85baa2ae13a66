"""Freed room goes to the higher priority. A frozen worker loses its place, so faults excuse a finding."""

from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import name_of, node_of

_CONSTRAINTS = {"affinity", "topologySpreadConstraints", "nodeSelector", "volumes", "resourceClaims"}


class Order:
    """A Binding may land long after it was decided, so this finds only what no delay can explain.

    That is a pod that took room which came free after a higher priority had been refused it, and which
    would have been enough for that one.
    """

    def __init__(self):
        self._refused_on = {}
        """For each waiting pod that only needs room: the nodes that lacked it when the pod was refused."""

    def judge(self, picture, old, pod):
        uid = pod["metadata"]["uid"]
        if not node_of(pod):
            if _is_refused(pod) and _is_plain(picture, pod) and uid not in self._refused_on:
                self._refused_on[uid] = picture.objects["Node"].keys() - _nodes_for(picture, pod)
            return
        self._refused_on.pop(uid, None)
        if not old or node_of(old) or read.request_of(pod):  # a consumer's room was promised
            return
        for other in picture.waiting():
            if (
                node_of(pod) in self._refused_on.get(other["metadata"]["uid"], ())
                and _priority(other) > _priority(pod)
                and picture.size(other) <= picture.size(pod)
                and not _nodes_for(picture, other)  # or else its own Binding may be on its way
            ):
                yield f"passed over {name_of(other)}"


def _priority(pod):
    return pod["spec"].get("priority", 0)


def _is_refused(pod):
    conditions = pod.get("status", {}).get("conditions", ())
    return any(each.get("reason") == "Unschedulable" for each in conditions)


def _is_plain(picture, pod):
    return not (_CONSTRAINTS & pod["spec"].keys() or read.ports_of(pod) or picture.vm_of(pod))


def _nodes_for(picture, pod):
    taken, size = picture.taken(), picture.size(pod)
    return {node for node in picture.objects["Node"] if size <= picture.allocatable(node) - taken[node]}
