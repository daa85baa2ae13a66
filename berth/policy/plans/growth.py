"""Counts the nodes that would have to be added, by adding copies of the cluster's own until the pods fit.

The count is one that works. Packing is hard in general, so a smaller one may exist.
"""

from collections import Counter
from collections.abc import Sequence

from berth.model.kinds import NODES
from berth.model.node import HOSTNAME, ZONE, Node
from berth.model.taints import lasting_taints
from berth.placement.filtering import eligible
from berth.placement.matching import is_pinned
from berth.placement.placer import Placer
from berth.placement.snapshot import Snapshot
from berth.policy.plans.attempt import Attempt
from berth.policy.scale_up.templates import Template

_MOST_MODELS = 32
_GROUP = "~"  # starts the new nodes' names, so that real ones win ties


def grow(snapshot: Snapshot, attempts: Sequence[Attempt]) -> Counter[str]:
    """How many copies of which nodes were added. Pods that no copy would take are left in their attempts."""
    grower = _Grower(snapshot, attempts)
    short = None
    # Again while pods are placed, since one pod's affinity may wait for another.
    while short != (short := sum(attempt.short for attempt in attempts)):
        for attempt in attempts:
            attempt.advance(grower.placer, in_part=True)
            for index in range(len(attempt.sets) if attempt.may_have_room else 0):
                grower.finish(attempt, index)
    return Counter(grower.added.values())


class _Grower:
    def __init__(self, snapshot: Snapshot, attempts: Sequence[Attempt]) -> None:
        wanted = {name for attempt in attempts for each in attempt.sets for name in each.shape.requests}
        packing = tuple((name, 1) for name in sorted(wanted - {"pods"})) or (("cpu", 1),)
        self.placer = Placer(snapshot, packing=packing)
        self.added: dict[str, str] = {}
        """Each new node's model, by name."""
        self._snapshot = snapshot
        self._originals = sorted(snapshot.objects(NODES))
        self._serial = 0

    def finish(self, attempt: Attempt, index: int) -> None:
        models = self._models(attempt, index) if attempt.left[index] else []
        batch = 1
        while attempt.left[index] and models:
            trials = [(self._trial(attempt, index, model), model) for model in models]
            takes, best = max(trials, key=lambda trial: trial[0])
            if not takes:
                return
            self._enter_domain(attempt, index, best)
            count = min(batch, -(-len(attempt.left[index]) // takes))
            names, before = [self._add(best) for _ in range(count)], len(attempt.placements)
            attempt.place(self.placer, index)
            unused = set(names) - {each.hold.node for each in attempt.placements[before:]}
            for name in unused:
                self._remove(name)
            self.added |= {name: best.node.name for name in names if name not in unused}
            if len(attempt.placements) == before:
                return
            batch = 1 if unused else 2 * batch

    def _models(self, attempt: Attempt, index: int) -> list[Template]:
        """One node of each sort that could take such a pod, the smallest first."""
        snapshot, pod_set, pod = self._snapshot, attempt.sets[index], attempt.left[index][0]
        shape, allowed, row_of = pod.shape, eligible(snapshot, pod), snapshot.nodes.row_of
        terms = (*shape.affinity.pod_affinity.required, *shape.affinity.pod_anti_affinity.required)
        keys = {each.topology_key for each in terms} | {pod_set.topology, ZONE}
        keys |= {each.topology_key for each in shape.topology_spread_constraints}
        sorts: dict[tuple[object, ...], Node] = {}
        for name in self._originals:
            node = snapshot.objects(NODES)[name]
            size = tuple(node.allocatable.get(resource, 0) for resource in sorted(shape.requests))
            is_large = all(node.allocatable.get(r, 0) >= wanted for r, wanted in shape.requests.items())
            in_domain = pod_set.domain in (None, node.labels.get(pod_set.topology))
            if is_large and in_domain and (allowed[row_of[name]] or _as_new(snapshot, node) != node):
                place = [node.labels.get(key, "") for key in sorted(keys - {HOSTNAME})]
                sorts.setdefault((not allowed[row_of[name]], size, *place), node)
        ordered = [sorts[key] for key in sorted(sorts, key=lambda key: key[:2])]
        return [self._template(node) for node in ordered[:_MOST_MODELS]]

    def _template(self, node: Node) -> Template:
        holds = self._snapshot.holds_at.get(self._snapshot.nodes.row_of[node.name], {}).values()
        bound = (hold.pod for hold in holds if hold.pod.node)
        daemons = tuple(pod for pod in bound if pod.shape.daemon or is_pinned(pod.shape))
        return Template(_GROUP, _as_new(self._snapshot, node), daemons)

    def _trial(self, attempt: Attempt, index: int, model: Template) -> int:
        """How many more pods fit with one more such node."""
        sets = attempt.sets
        with self._snapshot.what_if():
            self._enter_domain(attempt, index, model)
            self._add(model)
            pods = attempt.left[index][: model.node.allocatable.get("pods", 0)]
            placed = attempt.try_out(self.placer, index, pods)
        attempt.sets = sets
        return len(placed)

    def _enter_domain(self, attempt: Attempt, index: int, model: Template) -> None:
        if (topology := attempt.sets[index].topology) and attempt.sets[index].domain is None:
            attempt.confine(index, model.node.labels.get(topology))

    def _add(self, model: Template) -> str:
        self._serial += 1
        return model.add(self._snapshot, self._serial)

    def _remove(self, name: str) -> None:
        for hold_id in list(self._snapshot.holds_at.get(self._snapshot.nodes.row_of[name], ())):
            self._snapshot.drop_hold(hold_id)
        self._snapshot.put_object(NODES, name, None)


def _as_new(snapshot: Snapshot, node: Node) -> Node:
    taints = lasting_taints(node, snapshot.settings.startup_taints)
    return node.model_copy(update={"taints": taints, "unschedulable": False})
