"""What a waiting request is told. Its message changes with the reason, and not with counts or holders.

A message that names bookings is rewritten once more, without names, when the first of them is over.
"""

from typing import NamedTuple

from berth.model.base import Slim
from berth.model.kinds import REQUESTS, Kind
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.bookings.index import Slots
from berth.placement.bookings.keeping import kept_for
from berth.placement.bookings.shortage import Shortage
from berth.placement.snapshot import Snapshot, View

_MOST_WAITING = 10
"""In a longer line nobody is told of holders, since each one's end would cost a write for every request."""


class Told(NamedTuple):
    message: str
    gist: str
    named: tuple[str, ...] = ()
    """The UIDs of the requests that the message names."""

    def is_true(self, snapshot: Snapshot) -> bool:
        return all(_holds_room(snapshot, uid) for uid in self.named)


def to_tell(snapshot: Snapshot, shortage: Shortage, last: Told | None) -> Told:
    nameless = Told(shortage._replace(holders={}).message, shortage.gist)
    if last and last.gist == shortage.gist:
        return last if last.is_true(snapshot) else nameless
    if snapshot.view(_Waiting).count > _MOST_WAITING:
        return nameless
    holders = {uid: text for uid, text in shortage.holders.items() if _holds_room(snapshot, uid)}
    return Told(shortage._replace(holders=holders).message, shortage.gist, tuple(holders))


def _holds_room(snapshot: Snapshot, uid: str) -> bool:
    request = snapshot.objects(REQUESTS).get(uid)
    if request is None or request.ended_at:
        return False
    return uid in snapshot.view(Slots).by_request or bool(kept_for(snapshot, uid))


class _Waiting(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.count = sum(map(_waits, snapshot.objects(REQUESTS).values()))

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is REQUESTS:
            self.count += _waits(new) - _waits(old)


def _waits(request: Slim | None) -> bool:
    return isinstance(request, Request) and not (request.ended_at or request.since(PROVISIONED))
