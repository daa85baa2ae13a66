"""What was chosen for a pod's unbound claims, as its hold keeps it in the ledger."""

from typing import NamedTuple

from berth.model.hold import Hold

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
