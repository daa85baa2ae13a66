"""Services and controllers, for their selectors: pods that they gather are spread by default."""

from typing import Self

from berth.model.base import Raw, SlimModel, controller_of
from berth.model.selectors import Selector

_SPREADING_CONTROLLERS = (
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ReplicationController"),
)


class Workload(SlimModel):
    namespace: str
    selector: Selector
    replicas: int = 0

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata, spec = raw["metadata"], raw.get("spec") or {}
        selector = Selector.shortened(cls._selector(spec.get("selector") or {}))
        replicas = 0 if metadata.get("deletionTimestamp") else spec.get("replicas") or 0
        return cls(namespace=metadata["namespace"], selector=selector, replicas=replicas)

    @staticmethod
    def _selector(written: Raw) -> Raw:
        return written


class CoreWorkload(Workload):
    """A Service or ReplicationController, whose selector is a plain map of labels."""

    @staticmethod
    def _selector(written: Raw) -> Raw:
        return {"matchLabels": written}


def cut_controller(metadata: Raw) -> tuple[str, str] | None:
    """The kind and name of a pod's controller, if it is one whose pods are spread."""
    owner = controller_of(metadata)
    if (owner.get("apiVersion"), owner.get("kind")) in _SPREADING_CONTROLLERS:
        return owner["kind"], owner["name"]
    return None
