"""The single changes that would let a whole workload in, the least disruptive first."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import orjson

from berth.model.hold import Hold
from berth.model.kinds import NODES
from berth.model.node import CORDON, Taint
from berth.model.quantity import spelled
from berth.model.shape import Shape
from berth.placement.placer import Placer
from berth.placement.snapshot import Snapshot
from berth.policy.plans.attempt import Attempt, attempt_at
from berth.policy.plans.growth import grow
from berth.policy.plans.workloads import Workload
from berth.policy.why.holders import ending_of, fewest_to_leave, listed, where
from berth.text import counted

# A change that gives up a share of the workload costs that share, from 0 to 1. The others cost these:
_UNCORDON, _ONE_HOLDER, _RELAX, _ADD_NODES = 0.2, 0.3, 0.5, 0.7
_MOST_SHOWN = 4
_MOST_TRIED = 16
_MOST_TAINTS = 8
_AFFINITIES = ("nodeAffinity", "podAffinity", "podAntiAffinity")
_STEPS = {"cpu": 50, "memory": 64 << 20, "ephemeral-storage": 64 << 20}


class Change(NamedTuple):
    cost: float
    text: str


def changes_for(snapshot: Snapshot, missed: Attempt) -> list[str]:
    search = _Search(snapshot, missed)
    found = [
        *search.fewer(),
        *search.smaller(),
        *search.uncordoned(),
        *search.relaxed(),
        *search.freed(),
        *search.more_nodes(),
    ]
    return [change.text for change in sorted(found)[:_MOST_SHOWN]]


class _Search:
    def __init__(self, snapshot: Snapshot, missed: Attempt) -> None:
        self._snapshot = snapshot
        self._missed = missed
        self._workload = missed.workload
        self._shape = missed.sets[next(iter(missed.miss.short))].shape

    def fewer(self) -> Iterator[Change]:
        workload, short = self._workload, self._missed.short
        size = workload.size + workload.running
        if len(workload.sets) == 1 and short < size and not (self._shape.gang and self._shape.gang.role):
            pods = f"{'a gang of ' if workload.gang else ''}{counted(size - short, 'pod')}"
            yield Change(short / size, f"Ask for {pods} instead of {size:,}.")

    def smaller(self) -> Iterator[Change]:
        for resource, wanted in self._shape.requests.items() if not self._shape.runner else ():
            if resource != "pods" and (most := self._most(resource, wanted)):
                whose = "its" if self._workload.size == 1 else "each pod's"
                amounts = f"from {spelled(resource, wanted)} to {spelled(resource, most)}"
                yield Change(1 - most / wanted, f"Lower {whose} {resource} request {amounts}.")

    def uncordoned(self) -> Iterator[Change]:
        cordoned = [node for _, node in sorted(self._snapshot.objects(NODES).items()) if node.unschedulable]
        for node in cordoned[:_MOST_TRIED]:
            taints = tuple(each for each in node.taints if each.key != CORDON)
            opened = node.model_copy(update={"unschedulable": False, "taints": taints})
            with self._snapshot.what_if():
                self._snapshot.put_object(NODES, node.name, opened)
                fits = self._fits(self._workload)
            if fits:
                yield Change(_UNCORDON, f"Uncordon node {node.name}.")
                return

    def relaxed(self) -> Iterator[Change]:
        for text, relax in _relaxations(self._snapshot, self._shape):
            if self._fits(self._reshaped(relax)):
                yield Change(_RELAX, text)

    def freed(self) -> Iterator[Change]:
        if gone := self._leavers():
            names = {ending_of(self._snapshot, hold) for hold in gone}
            text = f"Free room on {where(hold.node for hold in gone)}: end or move {listed(names)}."
            yield Change(_ONE_HOLDER * len(names), text)

    def more_nodes(self) -> Iterator[Change]:
        """Growth packs pods as the scheduler may not, so the workload is tried again on the new nodes."""
        snapshot, attempt = self._snapshot, attempt_at(self._workload)
        before = set(snapshot.objects(NODES))
        with snapshot.what_if():
            added = grow(snapshot, [attempt])
            nodes = [node for name, node in snapshot.objects(NODES).items() if name not in before]
            own = {each.hold.id for each in attempt.placements}
            there = (snapshot.holds_at.get(snapshot.nodes.row_of[node.name], {}) for node in nodes)
            daemons = [hold for holds in there for hold in holds.values() if hold.id not in own]
        if attempt.short or not added:
            return
        with snapshot.what_if():
            for node in nodes:
                snapshot.put_object(NODES, node.name, node)
            for hold in daemons:
                snapshot.put_hold(hold)
            fits = self._fits(self._workload)
        if fits:
            parts = [f"{counted(count, 'node')} like {name}" for name, count in sorted(added.items())]
            yield Change(_ADD_NODES, f"Add {' and '.join(parts)}.")

    def _leavers(self) -> list[Hold]:
        """Makes room for one pod after another, then checks that the whole workload would take it."""
        snapshot, attempt, gone = self._snapshot, attempt_at(self._workload), list[Hold]()
        placer = Placer(snapshot)
        with snapshot.what_if():
            attempt.advance(placer, in_part=True)
            for _ in range(_MOST_TRIED):
                if not attempt.short:
                    break
                pod = next(pods[0] for pods in attempt.left if pods)
                own = self._workload.own | {each.hold.id for each in attempt.placements}
                if not (leaving := fewest_to_leave(snapshot, pod, own)):
                    return []
                gone += leaving
                self._end(leaving)
                attempt.advance(placer)
        with snapshot.what_if():
            self._end(gone)
            return gone if self._fits(self._workload) else []

    def _end(self, holds: list[Hold]) -> None:
        """A booking, a gang or a job ends as a whole."""
        snapshot = self._snapshot
        parts = [hold for hold in holds if ending_of(snapshot, hold) != f"pod {hold.pod.title}"]
        names = {ending_of(snapshot, hold) for hold in parts}
        others = (*snapshot.holds.values(), *snapshot.nominations.values()) if names else ()
        for hold in [*holds, *(each for each in others if ending_of(snapshot, each) in names)]:
            snapshot.drop_hold(hold.id)

    def _most(self, resource: str, wanted: int) -> int:
        """The largest round request that would do, or 0."""

        def is_too_much(amount: int) -> bool:
            def lower(shape: Shape) -> Shape:
                asked = shape.requests.get(resource, 0)
                return (
                    shape.changed(requests=shape.requests | {resource: amount}) if asked > amount else shape
                )

            return not self._fits(self._reshaped(lower))

        step = _STEPS.get(resource, 1)
        amounts = range(step, wanted, step)
        if not amounts or is_too_much(step):
            return 0
        return amounts[bisect_left(amounts, True, lo=1, key=is_too_much) - 1]

    def _reshaped(self, change: Callable[[Shape], Shape]) -> Workload:
        sets = tuple(each._replace(shape=change(each.shape)) for each in self._workload.sets)
        return self._workload._replace(sets=sets)

    def _fits(self, workload: Workload) -> bool:
        attempt = attempt_at(workload)
        with self._snapshot.what_if():
            attempt.advance(Placer(self._snapshot))
        return not attempt.short


def _relaxations(snapshot: Snapshot, shape: Shape) -> Iterator[tuple[str, Callable[[Shape], Shape]]]:
    """Each way to give up one of the pod's own constraints, as a sentence and as a change to a shape."""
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
        yield "Set whenUnsatisfiable: ScheduleAnyway in its topologySpreadConstraints.", _spreading_softly
    if shape.ports:
        ports = ", ".join(str(each.port) for each in shape.ports)
        yield f"Do without hostPort {ports}.", lambda each: each.changed(ports=None)


def _tolerating(taint: Taint, shape: Shape) -> Shape:
    return shape.changed(tolerations=[each.model_dump() for each in (*shape.tolerations, taint)])


def _spreading_softly(shape: Shape) -> Shape:
    """The constraints stay, since a pod that has none gets its profile's defaults."""
    given = orjson.loads(shape.text).get("topologySpreadConstraints", ())
    soft = [each | {"whenUnsatisfiable": "ScheduleAnyway"} for each in given]
    return shape.changed(topologySpreadConstraints=soft)


def _without_key(field: str, key: str, shape: Shape) -> Shape:
    given = orjson.loads(shape.text).get(field, {})
    return shape.changed(**{field: {name: value for name, value in given.items() if name != key}})
