"""Nominations: room kept for someone who cannot have it yet.

One stands outside the node's totals, so it needs no free room. It keeps pods of equal or lower priority
out of the room that frees, and it expires unless it is renewed, so a holder that vanishes blocks nothing.
"""

from collections.abc import Sequence

from berth.model.hold import Hold, nomination_id
from berth.waiting import sleep
from state.holds import record_of
from state.ledger import TURN_POLL_SECONDS
from state.queue import Queue
from state.store import Store, milliseconds


def nominate(
    store: Store,
    put: Sequence[Hold] = (),
    lifetime: float = 0,
    *,
    dropped: Sequence[str] = (),
    owner: str = "",
    item: tuple[Queue, str] | None = None,
) -> bool:
    """In one step, drops the nominations of the `dropped` holders and puts or renews the others.

    With `item`, nothing changes and the result is False unless `owner` still has that item of that queue.
    """
    if not put and not dropped:
        return True
    fields = {
        "owner": owner,
        "put": [{"id": hold.id, "hold": record_of(hold), "pod": hold.pod.encode()} for hold in put],
        "lifetime_ms": milliseconds(lifetime),
        "dropped": [nomination_id(holder) for holder in dropped],
        "queue": item and item[0].name,
        "item": item and item[1],
    }
    while (result := store.run("nominate", **fields)["result"]) == "wait":
        sleep(TURN_POLL_SECONDS)
    return bool(result == "done")
