"""A namespace, for its labels: pod affinity terms select namespaces by them."""

from typing import Self

from berth.model.base import Raw, SlimModel


class Namespace(SlimModel):
    labels: dict[str, str] = {}

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        return cls(labels=raw["metadata"].get("labels") or {})
