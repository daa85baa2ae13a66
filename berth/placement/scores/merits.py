"""A node's own merits for a pod: the points that do not depend on any other node's pods."""

from berth.model.pod import Pod
from berth.placement.arrays import Scores
from berth.placement.scores.fullness import Copies, balance_points, emptiness_points, packing_points
from berth.placement.scores.images import image_points
from berth.placement.scores.runner_curve import curve_points
from berth.placement.snapshot import Snapshot
from berth.settings import Settings


def merit_points(snapshot: Snapshot, settings: Settings, pod: Pod, copies: Copies) -> Scores:
    """Each node's points once it holds this many more such pods, in a new array."""
    nodes, shape = snapshot.nodes, pod.shape
    if shape.runner:
        return curve_points(snapshot, settings, pod, copies)
    if settings.bin_packing:
        return packing_points(nodes, shape, copies, dict(settings.bin_packing))
    points = emptiness_points(nodes, shape, copies)
    points += balance_points(nodes, shape, copies)
    points += image_points(snapshot, shape)
    return points
