"""Neon's score for a runner pod: it rises with a node's load up to a peak, and falls beyond it."""

import numpy as np

from berth.model.guest import RESOURCES
from berth.model.pod import Pod
from berth.placement.arrays import Scores
from berth.placement.guests import reserved, watermarks
from berth.placement.score import Copies, NodeScore
from berth.placement.snapshot import Snapshot
from berth.settings import Settings

_LAST_RESORT = -10_000  # outweighs every preference at its default weight
_ROUNDING = 1e-9


class RunnerCurve(NodeScore):
    """From 0 to 100, except that a migration's target avoids a node that it would push past its watermark."""

    plugin = "AutoscaleEnforcer"  # as Neon's own configuration names it
    reads = frozenset({"requests", "runner"})

    def points_with(self, snapshot: Snapshot, pod: Pod, copies: Copies) -> Scores | None:
        nodes, settings, shape = snapshot.nodes, snapshot.settings, pod.shape
        if not shape.runner:
            return None
        points = np.ones(nodes.size)
        past_watermark = np.zeros(nodes.size, dtype=bool)
        for resource in RESOURCES:
            total = nodes.allocatable[resource]
            after = reserved(snapshot, settings, resource) + copies * float(shape.requests.get(resource, 0))
            height = _height(np.minimum(after / np.maximum(total, 1), 1), settings)
            points = np.minimum(points, height * total / total.max(initial=1))
            past_watermark |= after > watermarks(snapshot, settings, resource)
        points = np.floor(100 * points + _ROUNDING)
        if settings.vm_score_randomize:
            points = np.minimum(points, np.floor(np.random.default_rng().random(nodes.size) * points) + 1)
        if shape.runner.role == "target":
            points[past_watermark] += _LAST_RESORT
        return points

    def is_repeatable(self, snapshot: Snapshot, pod: Pod) -> bool:
        return not (pod.shape.runner and snapshot.settings.vm_score_randomize)


def _height(load: Scores, settings: Settings) -> Scores:
    peak = settings.vm_score_peak
    corners = {0.0: settings.vm_score_empty, 1.0: settings.vm_score_full} | {peak: 1.0}
    loads = sorted(corners)
    height: Scores = np.interp(load, loads, [corners[each] for each in loads])
    return height
