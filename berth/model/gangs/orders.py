"""The ProvisioningRequest through which Berth orders nodes for a gang.

Its name follows from the gang's key, so the API server lets a gang have only one.
"""

import hashlib
from contextlib import suppress

from berth.model.base import Part, Raw
from berth.model.gangs.membership import GangName
from berth.model.requests.consumer import request_ticket

GANG_ANNOTATION = "berth/for-gang"
MOST_SETS = 32


class WantedSet(Part):
    """Alike members, for which one PodTemplate is made from the first of them."""

    template: str
    size: int
    pod: str
    uid: str
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    """The domain of the members that have room."""


def request_name(key: str) -> str:
    return f"berth-gang-{_digest(key)}"


def template_name(key: str, uid: str, domain: str | None) -> str:
    return f"{request_name(key)}-{_digest(f'{uid}/{domain}')}"


def ticket_for(key: str) -> str:
    return request_ticket(GangName.of(key).namespace, request_name(key))


def cut_gang(metadata: Raw) -> str:
    """The key of the gang for which Berth made the request, if it did."""
    key = (metadata.get("annotations") or {}).get(GANG_ANNOTATION)
    if key and metadata["name"] == request_name(key):
        with suppress(ValueError):
            if (name := GangName.of(key)).key == key and name.namespace == metadata["namespace"]:
                return name.key
    return ""


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
