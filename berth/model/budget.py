"""A PodDisruptionBudget, which preemption honours where it has the choice."""

from typing import Self

from berth.model.base import Raw, SlimModel
from berth.model.selectors import Selector


class Budget(SlimModel):
    namespace: str
    selector: Selector
    allowed: int = 0
    disrupted: tuple[str, ...] = ()
    """The names of pods whose loss `allowed` reflects already."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        status = raw.get("status") or {}
        return cls(
            namespace=raw["metadata"]["namespace"],
            selector=Selector.shortened((raw.get("spec") or {}).get("selector") or {}),
            allowed=status.get("disruptionsAllowed", 0),
            disrupted=tuple(sorted(status.get("disruptedPods") or ())),
        )
