"""A snapshot that is filled from manifests, with no server."""

from itertools import count

from berth.model.hold import HoldState, hold_for
from berth.model.kinds import KINDS
from berth.model.pod import Pod
from berth.model.victims import victims_of
from berth.placement.filtering import filter_nodes, refusal_of
from berth.placement.placer import Placer
from berth.placement.preemption.placer import PreemptingPlacer
from berth.placement.profile import adjusted
from berth.placement.ranking import Ranking
from berth.placement.snapshot import Snapshot
from berth.settings import Settings

_KINDS = {resource[:2]: kind for kind in KINDS.values() for resource in kind.resources}
_VERSIONS = count(1)


def stored(manifest):
    """The manifest with a UID and a resourceVersion."""
    metadata = manifest["metadata"]
    given = {"uid": f"uid-{metadata['name']}", "resourceVersion": str(next(_VERSIONS))}
    return manifest | {"metadata": given | metadata}


class World:
    """Pods that are `put` must be bound. Pods that are asked about are manifests or slim models."""

    def __init__(self, *manifests, **settings):
        self.settings = Settings(**settings)
        self.snapshot = Snapshot(self.settings)
        self.put(*manifests)

    def put(self, *manifests):
        for raw in map(stored, manifests):
            kind = _KINDS[raw["apiVersion"], raw["kind"]]
            slim = kind.model.decode(kind.model.cut(raw).encode())
            if isinstance(slim, Pod):
                self.snapshot.put_hold(hold_for(slim, slim.node, HoldState.BOUND))
            else:
                self.snapshot.put_object(kind, kind.key(raw), slim)

    def remove(self, manifest):
        kind = _KINDS[manifest["apiVersion"], manifest["kind"]]
        if manifest["kind"] == "Pod":
            self.snapshot.drop_hold(kind.key(stored(manifest)))
        else:
            self.snapshot.put_object(kind, kind.key(manifest), None)

    def verdict(self, asker):
        """The names of the nodes that would do or, if there are none, the reasons."""
        feasible = filter_nodes(self.snapshot, self._slim(asker)).feasible
        names = {self.snapshot.nodes.names[row] for row in feasible.nonzero()[0]}
        return names or self.message(asker).partition("available: ")[2].removesuffix(".")

    def message(self, asker):
        return refusal_of(self.snapshot, filter_nodes(self.snapshot, self._slim(asker))).message

    def preempt(self, *askers):
        """For each pod that fits nowhere: its whole message, its nominated node and its victims' names."""
        placer = PreemptingPlacer(self.snapshot)
        with self.snapshot.what_if():
            decisions = placer.place(map(self._slim, askers))
        answers = []
        for pod, refusal in decisions:
            change = placer.renominations.get(pod.uid)
            nomination = change and change.nomination
            names = (
                {self.snapshot.holds[uid].pod.name for uid in victims_of(nomination)} if nomination else ()
            )
            answers.append((refusal.message, nomination.node if nomination else "", frozenset(names)))
        return answers

    def scores(self, asker):
        """The points of each node that would do."""
        pod = self._slim(asker)
        feasible = filter_nodes(self.snapshot, pod).feasible
        if not feasible.any():
            return {}
        points = Ranking(self.snapshot, pod).points(feasible)
        return {self.snapshot.nodes.names[row]: int(points[row]) for row in feasible.nonzero()[0]}

    def choice(self, asker):
        """The node that the pod would get."""
        with self.snapshot.what_if():
            return self.place(asker)[0].hold.node

    def place(self, *askers):
        """Each pod's placement or refusal. The holds stay."""
        return [outcome for _, outcome in Placer(self.snapshot).place(map(self._slim, askers))]

    def _slim(self, asker):
        pod = asker if isinstance(asker, Pod) else Pod.cut(stored(asker))
        return pod._replace(shape=adjusted(self.snapshot, pod.shape))
