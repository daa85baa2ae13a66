"""What CSI drivers publish: their traits, their limits on each node, their free space and attachments."""

from typing import Self

from berth.model.base import Raw, SlimModel
from berth.model.quantity import amount
from berth.model.selectors import Selector

WAIT_FOR_DRIVER = "berth/wait-for-driver"
_UNLIMITED = 2**62


class CsiDriver(SlimModel):
    tracks_capacity: bool = False
    awaited: bool = False
    """Its volumes go only to nodes where it has registered, and so has stated its limit."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        spec, annotations = raw.get("spec") or {}, raw["metadata"].get("annotations") or {}
        return cls(
            tracks_capacity=bool(spec.get("storageCapacity")),
            awaited=annotations.get(WAIT_FOR_DRIVER) == "true"
            or bool(spec.get("preventPodSchedulingIfMissing")),
        )


class CsiNode(SlimModel):
    limits: dict[str, int | None] = {}
    """How many volumes each registered driver can attach; None for any number."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        drivers = (raw.get("spec") or {}).get("drivers") or ()
        return cls(limits={each["name"]: (each.get("allocatable") or {}).get("count") for each in drivers})


class StorageCapacity(SlimModel):
    storage_class: str
    topology: Selector | None = None
    """The nodes that it is for; None for no node."""
    largest: int = 0
    """The largest volume that could be made there."""
    free: int = 0
    """The most that all new volumes could have together. A thin pool may offer one beyond its `capacity`."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        capacity = amount("storage", raw["capacity"]) if "capacity" in raw else _UNLIMITED
        largest = amount("storage", raw.get("maximumVolumeSize", raw.get("capacity")) or 0)
        return cls(
            storage_class=raw["storageClassName"],
            topology=raw.get("nodeTopology"),
            largest=largest,
            free=max(capacity, largest),
        )


class Attachment(SlimModel):
    node: str
    driver: str
    volume: str = ""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        spec = raw["spec"]
        volume = spec["source"].get("persistentVolumeName", "")
        return cls(node=spec["nodeName"], driver=spec["attacher"], volume=volume)
