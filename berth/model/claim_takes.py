"""The devices of a hold, as they are kept in `Hold.takes`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from berth.model.claims import Grant

DEVICES = "devices"


class Take(NamedTuple):
    """The devices of one of a pod's claims."""

    name: str
    """The pod's name for the claim."""
    claim: str
    """The claim's key. It and `uid` are empty in a slot for a claim that is yet to be made."""
    uid: str
    grants: tuple[Grant, ...]


def as_takes(takes: Iterable[Take]) -> dict[str, Any]:
    return {DEVICES: [[*take[:3], [list(grant) for grant in take.grants]] for take in takes]}


def device_takes(takes: Mapping[str, Any]) -> list[Take]:
    return [
        Take(name, claim, uid, tuple(Grant(*grant) for grant in grants))
        for name, claim, uid, grants in takes.get(DEVICES, ())
    ]
