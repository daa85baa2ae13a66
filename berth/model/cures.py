"""Cures: the sorts of change that can help refused work. Each kind's name is one too.

They are coarse on purpose. A cure only makes Berth check a parked group against the snapshot, so a needless
one costs microseconds, while a missing one would leave work waiting.
"""

import hashlib

RELEASED = "released"
"""A hold went, shrank, or changed its labels."""
PLACED = "placed"
"""A hold came, or changed its labels."""


def cure_of(kind: str, key: str) -> str:
    """A change to one claim or one volume. Objects share 4,096 of these, because the ledger keeps each."""
    return f"{kind}/{hashlib.sha1(key.encode(), usedforsecurity=False).hexdigest()[:3]}"


BOUND = "bound"
"""A Binding was seen to land, so its pod can now be preempted."""
BOOKED = "booked"
"""A slot opened."""
REPELLED = "repelled"
"""A pod with required anti-affinity was bound or relabelled. It cures nothing, but slots are rechecked."""


def booking_cure(uid: str) -> str:
    """A request was answered or went, or its booking settled. `slots.announce` offers it."""
    return f"booking/{uid[-3:]}"


GANGS = "gangs"
"""A gang lost a member."""
