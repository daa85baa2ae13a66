"""What the metrics say of gangs. A gang's state is kept on its queue item, and so goes with that."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import orjson

from berth.placement.gangs.gang import Gang
from berth.policy.gangs.planning import is_complete
from state.changes import pages
from state.queue import GANG_QUEUE
from state.store import Store


class GangState(StrEnum):
    """Why a gang's pods wait. The first that applies counts."""

    INVALID = "invalid"
    PARTIAL = "partial"
    INCOMPLETE = "incomplete"
    NO_ROOM = "no_room"


class GangWait(NamedTuple):
    state: GangState
    since: int
    """When its oldest waiting pod was created."""


def wait_of(gang: Gang) -> GangWait | None:
    """For a gang that its decision has left as it is."""
    if not gang.waiting or gang.is_open:
        return None
    since = min(pod.created for pod in gang.waiting)
    if gang.problem:
        return GangWait(GangState.INVALID, since)
    if gang.placed:
        return GangWait(GangState.PARTIAL, since)
    return GangWait(GangState.NO_ROOM if is_complete(gang) else GangState.INCOMPLETE, since)


def note(store: Store, owner: str, waits: Mapping[str, GangWait | None], counts: Mapping[str, int]) -> None:
    listed = [(key, list(wait) if wait else False) for key, wait in waits.items()]
    store.run("note_gangs", owner=owner, waits=listed, counts=counts)


def read_waits(store: Store) -> list[GangWait]:
    items = {
        key: item for page in pages(store, f"queue:{GANG_QUEUE.name}:items") for key, item in page.items()
    }
    waits = (orjson.loads(item).get("wait") for item in items.values())
    return [GangWait(GangState(state), since) for state, since in filter(None, waits)]
