"""A PersistentVolume, without its driver's attributes or secrets."""

from typing import Self

from berth.model.base import Raw, SlimModel, qualified
from berth.model.quantity import amount
from berth.model.selectors import NodeSelector
from berth.model.storage.attachable import Attachable, migrated
from berth.model.storage.claim import Claim, Needs, class_name


class Volume(SlimModel):
    name: str
    version: str = ""
    """Kept only while no claim has the volume."""
    labels: dict[str, str] = {}
    storage_class: str = ""
    size: int = 0
    access_modes: tuple[str, ...] = ()
    mode: str = "Filesystem"
    attributes_class: str = ""
    reach: NodeSelector | None = None
    """The nodes that can mount it; None for all."""
    claim: str = ""
    claim_uid: str = ""
    available: bool = False
    terminating: bool = False
    attachable: Attachable | None = None
    in_tree: bool = False

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata, spec = raw["metadata"], raw["spec"]
        reference, csi = spec.get("claimRef"), spec.get("csi")
        return cls(
            name=metadata["name"],
            version="" if reference else metadata.get("resourceVersion", ""),
            labels=metadata.get("labels") or {},
            storage_class=class_name(raw) or "",
            size=amount("storage", (spec.get("capacity") or {}).get("storage", 0)),
            access_modes=spec.get("accessModes") or (),
            mode=spec.get("volumeMode") or "Filesystem",
            attributes_class=spec.get("volumeAttributesClassName") or "",
            reach=_by_labels((spec.get("nodeAffinity") or {}).get("required")),
            claim=qualified(reference.get("namespace", ""), reference.get("name", "")) if reference else "",
            claim_uid=reference.get("uid", "") if reference else "",
            available=not reference and (raw.get("status") or {}).get("phase") == "Available",
            terminating=bool(metadata.get("deletionTimestamp")),
            attachable=Attachable(csi["driver"], csi["volumeHandle"]) if csi else migrated(spec),
            in_tree=not csi,
        )

    def names(self, claim: Claim) -> bool:
        """Whether its `claimRef` is to this claim, and not to an earlier one of that name."""
        return self.claim == claim.key and self.claim_uid in ("", claim.uid)

    def can_hold(self, claim: Claim) -> bool:
        """All that is checked of a volume that was set aside for the claim."""
        return (
            self.storage_class == (claim.storage_class or "")
            and self.size >= claim.size
            and (self.mode, self.attributes_class) == (claim.needs.mode, claim.needs.attributes_class)
            and not self.terminating
        )

    def meets(self, needs: Needs) -> bool:
        return (
            (self.mode, self.attributes_class) == (needs.mode, needs.attributes_class)
            and all(mode in self.access_modes for mode in needs.access_modes)
            and needs.selector.matches(self.labels)
        )


def _by_labels(required: Raw | None) -> NodeSelector | None:
    """Kubernetes matches a volume against a node's labels alone, so `matchFields` restricts nothing."""
    if required is None:
        return None
    terms = required.get("nodeSelectorTerms") or ()
    if any(term.get("matchFields") and not term.get("matchExpressions") for term in terms):
        return None
    kept = [{"matchExpressions": term.get("matchExpressions") or ()} for term in terms]
    return NodeSelector.model_validate({"nodeSelectorTerms": kept})
