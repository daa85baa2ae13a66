"""The claims that a pod mounts, and the volumes that its hold has chosen for them."""

from typing import NamedTuple

from berth.model.base import qualified
from berth.model.hold import Hold
from berth.model.kinds import STORAGE_CLASSES, VOLUME_CLAIMS
from berth.model.shape import Shape
from berth.model.storage.claim import Claim
from berth.model.storage.mounts import ClaimMount
from berth.model.storage.storage_class import StorageClass
from berth.placement.snapshot import Snapshot


def claim_for(snapshot: Snapshot, shape: Shape, mount: ClaimMount) -> Claim | None:
    if mount.template is None:
        return snapshot.objects(VOLUME_CLAIMS).get(qualified(shape.namespace, mount.name))
    storage_class = mount.template.storage_class
    return mount.template.model_copy(
        update={
            "namespace": shape.namespace,
            "name": mount.name,
            "storage_class": default_class(snapshot) if storage_class is None else storage_class,
        }
    )


def claims_of(snapshot: Snapshot, shape: Shape, *, ephemeral: bool = True) -> list[Claim]:
    """Those that exist, in the order of the pod's volumes."""
    return [
        claim
        for mount in shape.mounts.claims
        if (ephemeral or not mount.ephemeral) and (claim := claim_for(snapshot, shape, mount))
    ]


def unbound_claims(snapshot: Snapshot, shape: Shape) -> list[Claim]:
    return [claim for claim in claims_of(snapshot, shape) if not claim.bound]


def class_of(snapshot: Snapshot, claim: Claim) -> StorageClass | None:
    return snapshot.objects(STORAGE_CLASSES).get(claim.storage_class or "")


def awaits_node(snapshot: Snapshot, claim: Claim) -> bool:
    """Whether its volume is chosen along with the pod's node. For a template's claim it always is."""
    if claim.volume:
        return False
    storage_class = class_of(snapshot, claim)
    return not claim.uid or bool(storage_class and storage_class.waits)


def default_class(snapshot: Snapshot) -> str:
    """The one that the API server gives to a claim that names none: the newest that is marked."""
    marked = [
        (-each.created, each.name) for each in snapshot.objects(STORAGE_CLASSES).values() if each.default
    ]
    return min(marked)[1] if marked else ""


TAKES = "volumes"


class Choice(NamedTuple):
    claim: str
    claim_uid: str
    """Empty for a claim that only stands for a template: each hold has such a claim to itself."""
    volume: str
    """Empty if one is to be provisioned for the hold's node."""
    version: str
    """The resourceVersion, when chosen, of the object to write to: the volume, or failing that the claim."""


def choices_in(hold: Hold) -> list[Choice]:
    return [Choice(*each) for each in hold.takes.get(TAKES, ())]
