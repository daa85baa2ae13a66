"""An entry of the history: one thing that Berth decided, and the objects that it concerns."""

from enum import StrEnum

from pydantic import field_validator

from berth.model.base import Part, SlimModel, qualified

MOST_RELATED = 100
LONGEST_MESSAGE = 1000


class Topic(StrEnum):
    BOOKING = "booking"
    GANG = "gang"
    PREEMPTION = "preemption"
    ORDER = "order"
    MIGRATION = "migration"
    REBUILD = "rebuild"


class Ref(Part):
    kind: str
    namespace: str = ""
    name: str

    @property
    def title(self) -> str:
        return f"{self.kind} {qualified(self.namespace, self.name)}"


class Entry(SlimModel):
    id: str
    """Follows from what happened, so whoever records it again adds nothing."""
    at: float
    topic: Topic
    reason: str
    object: Ref
    message: str
    related: tuple[Ref, ...] = ()
    """The other objects by which it can be found, the most telling first."""

    @field_validator("message")
    @classmethod
    def _shorten(cls, message: str) -> str:
        return message if len(message) <= LONGEST_MESSAGE else f"{message[: LONGEST_MESSAGE - 3]}..."

    @field_validator("related")
    @classmethod
    def _keep_the_first(cls, related: tuple[Ref, ...]) -> tuple[Ref, ...]:
        return tuple(dict.fromkeys(related))[:MOST_RELATED]

    def concerns(self, kind: str = "", namespace: str = "", name: str = "") -> bool:
        """An empty argument matches anything."""
        return any(
            kind in ("", each.kind) and namespace in ("", each.namespace) and name in ("", each.name)
            for each in (self.object, *self.related)
        )
