"""What a waiting request is told. Its message changes with the reason, and not with counts or holders.

A message that names bookings is rewritten once more, without names, when the first of them is over.
Room that is kept for replacements is news, since nothing else shows why a job's free room cannot be had.
"""

from typing import NamedTuple

from berth.model.base import Slim
from berth.model.gangs.membership import is_gang_key
from berth.model.kinds import REQUESTS, Kind
from berth.model.requests.request import PROVISIONED, Request
from berth.placement.bookings.index import Slots
from berth.placement.bookings.keeping import kept_for
from berth.placement.bookings.shortage import Shortage
from berth.placement.snapshot import Snapshot, View

_MOST_WAITING = 10


class Told(NamedTuple):
    message: str
    gist: str
    named: tuple[str, ...] = ()
    """The requests and gangs that the message names."""
    replacing: tuple[str, ...] = ()
    """Those of them that keep room only for replacements."""

    def is_true(self, snapshot: Snapshot) -> bool:
        return all(
            _holds_room(snapshot, uid) and _only_replaces(snapshot, uid) == (uid in self.replacing)
            for uid in self.named
        )


def to_tell(snapshot: Snapshot, shortage: Shortage, last: Told | None) -> Told:
    nameless = Told(shortage._replace(holders={}).message, shortage.gist)
    is_short = is_short_line(snapshot)
    holders = {uid: text for uid, text in shortage.holders.items() if _holds_room(snapshot, uid)}
    replacing = tuple(uid for uid in holders if _only_replaces(snapshot, uid))
    is_news = is_short and replacing and not (last and last.replacing and last.is_true(snapshot))
    if last and last.gist == shortage.gist and not is_news:
        return last if last.is_true(snapshot) else nameless
    if not is_short:
        return nameless
    return Told(shortage._replace(holders=holders).message, shortage.gist, tuple(holders), replacing)


def is_short_line(snapshot: Snapshot) -> bool:
    """In a long line, news that each job's end outdates would cost a write for every request each time."""
    return snapshot.view(_Waiting).count <= _MOST_WAITING


def _holds_room(snapshot: Snapshot, uid: str) -> bool:
    request = snapshot.objects(REQUESTS).get(uid)
    if request is None or request.ended_at:
        return _only_replaces(snapshot, uid)
    return uid in snapshot.view(Slots).by_request or bool(kept_for(snapshot, uid))


def _only_replaces(snapshot: Snapshot, uid: str) -> bool:
    """Whether it is a gang or an expired booking, with room kept for replacements."""
    request, sets = snapshot.objects(REQUESTS).get(uid), snapshot.view(Slots).by_request.get(uid)
    if not sets or not (is_gang_key(uid) or (request and request.ended_at)):
        return False
    return all(hold.kept for holds in sets.values() for hold in holds.values())


class _Waiting(View):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.count = sum(map(_waits, snapshot.objects(REQUESTS).values()))

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if kind is REQUESTS:
            self.count += _waits(new) - _waits(old)


def _waits(request: Slim | None) -> bool:
    return isinstance(request, Request) and not (request.ended_at or request.since(PROVISIONED))
