"""Services and controllers, for their selectors: pods that they gather are spread by default."""

from typing import Self

from berth.model.base import Raw, SlimModel
from berth.model.selectors import Selector

_SPREADING_CONTROLLERS = (
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ReplicationController"),
)


class Workload(SlimModel):
    namespace: str
    selector: Selector

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        selector = cls._selector((raw.get("spec") or {}).get("selector") or {})
        return cls(namespace=raw["metadata"]["namespace"], selector=Selector.shortened(selector))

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
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller") and (owner.get("apiVersion"), owner.get("kind")) in _SPREADING_CONTROLLERS:
            return owner["kind"], owner["name"]
    return None
