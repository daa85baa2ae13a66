"""A pod that has succeeded. It has no room any more, but it still counts towards its gang's size."""

from typing import Self

from berth.model.base import Raw, SlimModel, seconds
from berth.model.gangs.membership import Membership, cut_membership


class SucceededPod(SlimModel):
    gang: Membership | None = None
    finished: int = 0

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata, status = raw["metadata"], raw.get("status") or {}
        # A pod that is deleted and exits cleanly gets that phase too.
        if metadata.get("deletionTimestamp") or not (membership := cut_membership(metadata)):
            return cls()
        ends = (
            (each.get("state") or {}).get("terminated") or {}
            for each in status.get("containerStatuses") or ()
        )
        times = (metadata.get("creationTimestamp"), *(each.get("finishedAt") for each in ends))
        return cls(gang=Membership.model_validate(membership), finished=max(map(seconds, times)))
