"""How far the binding of a chosen volume has come, read from the objects alone.

Nothing records what was written. A choice carries the version of the object to write to, so an object that is
still at that version has yet to be written, and one that has moved on without our mark never will be.
"""

from enum import Enum, auto
from typing import NamedTuple

from berth.model.kinds import VOLUME_CLAIMS, VOLUMES
from berth.model.storage.claim import Claim
from berth.placement.snapshot import Snapshot
from berth.placement.storage.claims import Choice
from berth.placement.storage.matching import reached


class Stage(Enum):
    UNWRITTEN = auto()
    WRITTEN = auto()
    """It is the turn of the PV controller, or of the provisioner."""
    BOUND = auto()


class Failure(NamedTuple):
    reason: str


def progress(snapshot: Snapshot, choice: Choice, node: str) -> Stage | Failure:
    claim = snapshot.objects(VOLUME_CLAIMS).get(choice.claim)
    if claim is None or claim.uid != choice.claim_uid or claim.terminating:
        return Failure(f'persistentvolumeclaim "{choice.claim.partition("/")[2]}" was deleted')
    if claim.volume:
        return _of_outcome(snapshot, claim, node)
    return _of_volume(snapshot, claim, choice) if choice.volume else _of_provisioning(claim, choice, node)


def _of_outcome(snapshot: Snapshot, claim: Claim, node: str) -> Stage | Failure:
    """The volume that the claim got need not be the chosen one, nor where it was asked for."""
    volume = snapshot.objects(VOLUMES).get(claim.volume)
    if claim.lost:
        return Failure(f'persistentvolume "{claim.volume}" was deleted')
    if volume is None or not claim.bound:
        return Stage.WRITTEN
    if not reached(snapshot.nodes, volume.reach)[snapshot.nodes.row_of[node]]:
        return Failure(f'persistentvolume "{volume.name}" cannot be reached from node "{node}"')
    return Stage.BOUND


def _of_volume(snapshot: Snapshot, claim: Claim, choice: Choice) -> Stage | Failure:
    volume = snapshot.objects(VOLUMES).get(choice.volume)
    named = f'persistentvolume "{choice.volume}"'
    if volume is None:
        return Failure(f"{named} was deleted")
    if volume.claim:
        return Stage.WRITTEN if volume.names(claim) else Failure(f"{named} went to another claim")
    return Stage.UNWRITTEN if volume.version == choice.version else Failure(f"{named} has changed")


def _of_provisioning(claim: Claim, choice: Choice, node: str) -> Stage | Failure:
    if claim.selected_node == node:
        return Stage.WRITTEN
    if claim.version == choice.version:
        return Stage.UNWRITTEN
    return Failure(f'persistentvolumeclaim "{claim.name}" is not being provisioned for node "{node}"')
