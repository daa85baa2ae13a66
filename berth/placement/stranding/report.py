"""How much is stranded now, for `berth nodes` and the metrics."""

from collections.abc import Iterable
from typing import NamedTuple

from berth.model.kinds import DEVICE_CLASSES
from berth.placement.profile import load_profiles
from berth.placement.scores.stranding import LeastStranding
from berth.placement.snapshot import Snapshot
from berth.placement.stranding.scarcity import Scarcities, vendors_class
from berth.settings import Settings


class Stranded(NamedTuple):
    """In devices, or units of the resource."""

    free: float
    stranded: float
    """The part of `free` that the usual pods could not use."""


def scarce_resources(settings: Settings) -> list[str]:
    """Those of the setting, and of every profile."""
    named, default = load_profiles(settings)
    scores = [score for profile in (default, *named.values()) for score in profile.scoring.overriding]
    return sorted(
        {r for each in scores if isinstance(each, LeastStranding) for r in each.resources(settings)}
    )


def stranded(snapshot: Snapshot, resources: Iterable[str] | None = None) -> dict[str, dict[str, Stranded]]:
    """By resource, then by each node that has it. The resources are by default the scarce ones."""
    return {
        resource: {
            node: Stranded(round(free, 3), abs(round(unusable, 3)))
            for node, (free, unusable) in snapshot.view(Scarcities).of(resource).stranded().items()
        }
        for resource in (scarce_resources(snapshot.settings) if resources is None else resources)
    }


def summed(by_node: dict[str, Stranded]) -> Stranded:
    return Stranded(
        sum(each.free for each in by_node.values()), sum(each.stranded for each in by_node.values())
    )


def gpu_names(snapshot: Snapshot) -> list[str]:
    """The extended resources and device classes whose names say that they are GPUs."""
    resources = [
        name for name in snapshot.nodes.allocatable if name.endswith("/gpu") or name.startswith("gpu.")
    ]
    classes = [name for name in snapshot.objects(DEVICE_CLASSES) if name.partition(".")[0] == "gpu"]
    covered = {*map(vendors_class, resources), *map(snapshot.nodes.device_classes.get, resources)}
    return sorted({*resources, *classes} - covered)
