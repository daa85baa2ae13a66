"""What a request carries from one lane to the next."""

from enum import StrEnum
from typing import Self

from berth.model.base import Part
from berth.model.history import Ref
from berth.model.requests.request import Request
from berth.policy.requests.status import Status
from berth.policy.requests.telling import Told
from berth.settings import Lane
from state.bookings import Recorded
from state.queue import Item, Outcome


class Step(StrEnum):
    """What the write lane is to do."""

    ACCEPT = "accept"
    READ_GROUPS = "read node groups"
    PUBLISH = "publish"


class Answer(Part):
    status: Status
    deletes: bool
    """Whether the request is to be deleted instead."""
    recorded: Recorded | None
    outcome: Outcome
    """Both hold once the API server has the answer."""
    related: tuple[Ref, ...] = ()
    """The booking's Jobs and nodes, for the history. The booking itself is too large for a note."""
    if_pods_run: "Answer | None" = None
    """A booking whose pods run must not fail, and only the API server can tell that none does."""


class Note(Part):
    request: Request
    """The latest copy that the cycle has seen."""
    queued_version: str
    """That of the queue's copy at the time. Once the queue has another, that one counts."""
    step: Step | None = None
    answer: Answer | None = None
    needs_groups_since: float = 0
    is_costly: bool = False
    told: Told | None = None
    """Why it waits, as last decided. It stays with the request while that rests."""

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls.model_validate_json(text)

    @classmethod
    def of(cls, item: Item) -> Self:
        queued = Request.decode(item.body)
        fresh = {"request": queued, "queued_version": queued.version}
        if not item.note:
            return cls.model_validate(fresh)
        note = cls.decode(item.note)
        return note if note.queued_version == queued.version else note.model_copy(update=fresh)

    def to_lane(self, lane: Lane, **changes: object) -> Outcome:
        return Outcome(self.request.uid, lane=lane, note=self.model_copy(update=changes).model_dump_json())

    def for_rest(self) -> str | None:
        """What is worth keeping until the next cycle."""
        rest = Note(request=self.request, queued_version=self.queued_version, told=self.told)
        return rest.model_dump_json() if self.told else None

    def accepting(self) -> Outcome:
        return self.to_lane(Lane.WRITE, step=Step.ACCEPT)

    def needing_groups(self, now: float, *, is_costly: bool) -> Outcome:
        return self.to_lane(Lane.WRITE, step=Step.READ_GROUPS, needs_groups_since=now, is_costly=is_costly)

    def publishing(self, answer: Answer) -> Outcome:
        return self.to_lane(Lane.WRITE, step=Step.PUBLISH, answer=answer)
