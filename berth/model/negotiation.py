"""`resource.k8s.io/v1alpha2` (Kubernetes 1.29 and 1.30), where a driver allocates the devices."""

from typing import Self

from berth.model.base import Raw, SlimModel, controller_of
from berth.model.claims import Claim
from berth.model.selectors import NodeSelector

API_VERSION = "resource.k8s.io/v1alpha2"


class DriverClaim(Claim):
    resource_class: str = ""
    immediate: bool = False
    """The driver allocates it without waiting for a pod."""
    shareable: bool = False
    deallocating: bool = False

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        spec, status = raw["spec"], raw.get("status") or {}
        allocation = status.get("allocation") or {}
        return cls(
            **cls.common(raw),
            node_selector=allocation.get("availableOnNodes"),
            resource_class=spec["resourceClassName"],
            immediate=spec.get("allocationMode") == "Immediate",
            shareable=bool(allocation.get("shareable")),
            deallocating=bool(status.get("deallocationRequested")),
        )


class ResourceClass(SlimModel):
    suitable_nodes: NodeSelector | None = None
    structured: bool = False

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        return cls(suitable_nodes=raw.get("suitableNodes"), structured=bool(raw.get("structuredParameters")))


class SchedulingContext(SlimModel):
    uid: str
    version: str
    owner: str = ""
    potential: tuple[str, ...] = ()
    selected: str = ""
    unsuitable: dict[str, tuple[str, ...]] = {}
    """By the pod's name for each claim whose driver has answered."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        return cls(
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            owner=controller_of(metadata).get("uid", ""),
            potential=spec.get("potentialNodes") or (),
            selected=spec.get("selectedNode") or "",
            unsuitable={
                each["name"]: each.get("unsuitableNodes") or () for each in status.get("resourceClaims") or ()
            },
        )
