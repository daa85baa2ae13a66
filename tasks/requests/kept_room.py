"""Writes the nominations that keep freed room for a request."""

from collections.abc import Sequence

from berth.model.hold import Hold
from berth.model.requests.request import Request
from berth.placement.bookings.keeping import is_same_room, kept_for
from state.nominations import nominate
from state.queue import REQUEST_QUEUE, Queue
from tasks.runtime import Runtime

_NOMINATIONS_A_SCRIPT = 2000


def keep_room(
    runtime: Runtime,
    owner: str,
    request: Request,
    keep: Sequence[Hold],
    seconds: float,
    queue: Queue = REQUEST_QUEUE,
) -> None:
    """Makes this the freed room that is kept for the request."""
    old = kept_for(runtime.snapshot, request.uid)
    if is_same_room(old, keep):
        return
    # Their numbers must never have a gap, so they are put from the lowest and dropped from the highest.
    surplus = sorted(
        {each.pod.uid for each in old} - {each.pod.uid for each in keep}, key=lambda uid: (len(uid), uid)
    )
    surplus.reverse()
    item = (queue, request.uid)
    for start in range(0, max(len(keep), len(surplus)), _NOMINATIONS_A_SCRIPT):
        part = slice(start, start + _NOMINATIONS_A_SCRIPT)
        nominate(runtime.store, keep[part], max(seconds, 0), dropped=surplus[part], owner=owner, item=item)
    runtime.catch_up()
