"""The ways to give up one of a pod's own constraints."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import orjson

from berth.model.kinds import NODES
from berth.model.node import Taint
from berth.model.shape import Shape
from berth.placement.snapshot import Snapshot

_MOST_TAINTS = 8
_AFFINITIES = ("nodeAffinity", "podAffinity", "podAntiAffinity")


def loosenings(snapshot: Snapshot, shape: Shape) -> Iterator[tuple[str, Callable[[Shape], Shape]]]:
    """Each as a sentence, and as a change to a shape."""
    taints = Counter(
        taint
        for _, node in sorted(snapshot.objects(NODES).items())
        for taint in node.taints
        if taint.effect != "PreferNoSchedule"
        and not taint.key.startswith("node.kubernetes.io/")  # these tell of a node's health
        and not any(each.tolerates(taint) for each in shape.tolerations)
    )
    for taint, _ in taints.most_common(_MOST_TAINTS):
        value = f"={taint.value}" if taint.value else ""
        yield f"Tolerate the taint {taint.key}{value}:{taint.effect}.", partial(_tolerating, taint)
    for key, value in sorted(shape.node_selector.items()):
        yield f"Drop {key}={value} from its nodeSelector.", partial(_without_key, "nodeSelector", key)
    for side in _AFFINITIES:
        if side in orjson.loads(shape.text).get("affinity", ()):
            yield f"Make its {side} preferred instead of required.", partial(_without_key, "affinity", side)
    if shape.topology_spread_constraints:
        text = "Set whenUnsatisfiable: ScheduleAnyway in its topologySpreadConstraints."
        yield text, lambda each: each.changed(topologySpreadConstraints=None)
    if shape.ports:
        ports = ", ".join(str(each.port) for each in shape.ports)
        yield f"Do without hostPort {ports}.", lambda each: each.changed(ports=None)


def _tolerating(taint: Taint, shape: Shape) -> Shape:
    return shape.changed(tolerations=[each.model_dump() for each in (*shape.tolerations, taint)])


def _without_key(field: str, key: str, shape: Shape) -> Shape:
    given = orjson.loads(shape.text).get(field, {})
    return shape.changed(**{field: {name: value for name, value in given.items() if name != key}})
