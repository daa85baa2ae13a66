"""What all models share: they are frozen, read Kubernetes's field names, and travel as text."""

from datetime import UTC, datetime
from typing import Any, Protocol, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

FIELD_MANAGER = "berth"
"""The name under which the API server records what Berth has written."""

Raw = dict[str, Any]
"""A Kubernetes object, or a part of one, as decoded JSON."""


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True)


class Slim(Protocol):
    """An object cut down to what Berth needs. It never holds env values or secrets.

    An update that leaves the slim model unchanged is dropped by the watcher, so a model carries its
    resourceVersion only if Berth writes to the object.
    """

    @classmethod
    def cut(cls, raw: Raw) -> Self: ...

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> Self | None:
        """What can still be charged of an object that `cut` could not read."""

    def encode(self) -> str: ...

    @classmethod
    def decode(cls, text: str) -> Self: ...


class SlimModel(Part):
    """The usual `Slim`."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        raise NotImplementedError

    @classmethod
    def salvage(cls, raw: Raw, problem: str) -> Self | None:
        return None

    def encode(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls.model_validate_json(text)


def seconds(timestamp: str | None) -> int:
    """An RFC 3339 time as Unix seconds; 0 if there is none."""
    return int(datetime.fromisoformat(timestamp).timestamp()) if timestamp else 0


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def controller_of(metadata: Raw) -> Raw:
    """The owner reference of an object's controller. Empty if it has none."""
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            return dict(owner)
    return {}


def qualified(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name
