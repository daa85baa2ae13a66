"""A node, without its heartbeats."""

from typing import Self

from berth.entry_points import cut_annotations
from berth.model.base import Part, Raw, SlimModel, seconds
from berth.model.features import declared_features
from berth.model.images import pack_node_images
from berth.model.quantity import LARGEST_AMOUNT, Amounts, amount

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
CORDON = "node.kubernetes.io/unschedulable"
"""The key of the taint that a cordoned node gets."""


class Taint(Part):
    key: str
    value: str = ""
    effect: str = ""


class Node(SlimModel):
    name: str
    uid: str = ""
    created: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    """Only those that a plugin reads."""
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    ready: bool = False
    allocatable: Amounts = {}
    images: str = ""
    features: tuple[str, ...] = ()

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        conditions = {each["type"]: each["status"] for each in status.get("conditions") or ()}
        return cls(
            name=metadata["name"],
            uid=metadata.get("uid", ""),
            created=seconds(metadata.get("creationTimestamp")),
            labels=metadata.get("labels") or {},
            annotations=cut_annotations(metadata),
            taints=spec.get("taints") or (),
            unschedulable=spec.get("unschedulable", False),
            ready=conditions.get("Ready") == "True",
            images=pack_node_images(status),
            features=declared_features(status),
            # One below the cap, so that a request that was capped fits nowhere.
            allocatable={
                resource: min(amount(resource, quantity), LARGEST_AMOUNT - 1)
                for resource, quantity in (status.get("allocatable") or {}).items()
            },
        )
