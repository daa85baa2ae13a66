"""A PersistentVolumeClaim."""

from typing import Self

from berth.model.base import Part, Raw, SlimModel, controller_of, qualified
from berth.model.quantity import amount
from berth.model.selectors import Selector

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


class Needs(Part):
    """What a claim asks of a volume, class and size aside."""

    access_modes: tuple[str, ...] = ()
    mode: str = "Filesystem"
    attributes_class: str = ""
    selector: Selector = Selector()


class Claim(SlimModel):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    """Empty in a claim that only stands for a template."""
    version: str = ""
    """Kept only while the claim is unbound."""
    storage_class: str | None = None
    size: int = 0
    needs: Needs = Needs()
    volume: str = ""
    bound: bool = False
    lost: bool = False
    terminating: bool = False
    selected_node: str = ""
    owner: str = ""
    """Its controller's UID."""

    @property
    def key(self) -> str:
        return qualified(self.namespace, self.name)

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        """Also reads a claim template."""
        metadata, spec = raw.get("metadata") or {}, raw["spec"]
        annotations = metadata.get("annotations") or {}
        bound = bool(spec.get("volumeName")) and _BIND_COMPLETED in annotations
        return cls(
            namespace=metadata.get("namespace", ""),
            name=metadata.get("name", ""),
            uid=metadata.get("uid", ""),
            version="" if bound else metadata.get("resourceVersion", ""),
            storage_class=class_name(raw),
            size=amount("storage", ((spec.get("resources") or {}).get("requests") or {}).get("storage", 0)),
            needs=Needs(
                access_modes=spec.get("accessModes") or (),
                mode=spec.get("volumeMode") or "Filesystem",
                attributes_class=spec.get("volumeAttributesClassName") or "",
                selector=spec.get("selector") or Selector(),
            ),
            volume=spec.get("volumeName") or "",
            bound=bound,
            lost=(raw.get("status") or {}).get("phase") == "Lost",
            terminating=bool(metadata.get("deletionTimestamp")),
            selected_node=annotations.get(SELECTED_NODE, ""),
            owner=controller_of(metadata).get("uid", ""),
        )


def class_name(raw: Raw) -> str | None:
    """A claim's or a volume's class. The old annotation still overrides the field."""
    annotations = (raw.get("metadata") or {}).get("annotations") or {}
    name: str | None = annotations.get(_CLASS_ANNOTATION, raw["spec"].get("storageClassName"))
    return name
