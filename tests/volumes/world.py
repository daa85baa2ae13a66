"""A snapshot that is filled from manifests, with no server."""

from itertools import count

from berth.model.hold import HoldState, hold_for
from berth.model.kinds import KINDS
from berth.model.pod import Pod
from berth.placement.filtering import judge, refusal_of
from berth.placement.placer import Placer
from berth.placement.snapshot import Snapshot
from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod
from tests.volumes.objects import mounts

_KINDS = {kind.resource.kind: kind for kind in KINDS.values()}
_VERSIONS = count(1)
NODES = (node("a", zone="east"), node("b", zone="east"), node("c", zone="west"))


def user(name, *sources, **options):
    return pod(name, volumes=mounts(*sources), **options)


def stored(manifest):
    metadata = manifest["metadata"]
    given = {"uid": f"uid-{metadata['name']}", "resourceVersion": str(next(_VERSIONS))}
    return manifest | {"metadata": given | metadata}


def stand_in(name, *sources):
    """A pod that only stands for a template."""
    manifest = user(name, *sources)
    return Pod.cut(manifest | {"metadata": {"name": name, "uid": name}})


class World:
    def __init__(self, *manifests):
        self.snapshot = Snapshot()
        self.put(*manifests)

    def put(self, *manifests):
        for raw in map(stored, manifests):
            kind = _KINDS[raw["kind"]]
            slim = kind.model.decode(kind.model.cut(raw).encode())
            if isinstance(slim, Pod):
                self.snapshot.put_hold(hold_for(slim, slim.node, HoldState.BOUND))
            else:
                self.snapshot.put_object(kind, kind.key(raw), slim)

    def remove(self, manifest):
        if manifest["kind"] == "Pod":
            self.snapshot.drop_hold(f"uid-{manifest['metadata']['name']}")
        else:
            kind = _KINDS[manifest["kind"]]
            self.snapshot.put_object(kind, kind.key(manifest), None)

    def verdict(self, asker):
        """The names of the nodes that would do or, if there are none, the reasons."""
        verdict = judge(self.snapshot, _slim(asker))
        if verdict.feasible.any():
            return {self.snapshot.nodes.names[row] for row in verdict.feasible.nonzero()[0]}
        return refusal_of(self.snapshot, verdict).message.partition("available: ")[2].removesuffix(".")

    def place(self, *askers):
        """Each pod's placement or refusal. The holds stay."""
        return [outcome for _, outcome in Placer(self.snapshot, Settings()).place(map(_slim, askers))]


def _slim(asker):
    return asker if isinstance(asker, Pod) else Pod.cut(stored(asker))
