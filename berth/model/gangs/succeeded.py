"""Pods that have ended. They have no room any more, but their gang still counts them."""

from typing import Self

from berth.model.base import Raw, SlimModel, seconds
from berth.model.gangs.membership import Membership, cut_membership
from berth.scheduler_config import DEFAULT_SCHEDULER


class EndedPod(SlimModel):
    gang: Membership | None = None
    finished: int = 0
    scheduler: str = ""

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
        return cls(
            gang=Membership.model_validate(membership),
            finished=max(map(seconds, times)),
            scheduler=raw["spec"].get("schedulerName") or DEFAULT_SCHEDULER,
        )


class SucceededPod(EndedPod):
    """It counts towards its gang's size. One that failed counts only in a PodGroup's status."""
