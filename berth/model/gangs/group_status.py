"""A PodGroup's status, and the counts of pods from which it follows."""

from enum import StrEnum
from typing import NamedTuple

from berth.model.base import Part


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    # Of coscheduling.
    SCHEDULING = "Scheduling"
    FINISHED = "Finished"
    FAILED = "Failed"
    # Of Volcano.
    INQUEUE = "Inqueue"
    UNKNOWN = "Unknown"
    COMPLETED = "Completed"


class GroupStatus(Part):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    schedule_start_time: str | None = None
    """Only coscheduling has it."""
    conditions: tuple[dict[str, str | None], ...] = ()
    """Only Volcano has them. They are kept whole, since a write replaces the list."""

    @property
    def is_admitted(self) -> bool:
        """Some operators create no pod for a Volcano group until this holds."""
        return self.phase not in ("", Phase.PENDING)


class Stage(StrEnum):
    """How far a pod of a PodGroup has come."""

    WAITING = "waiting"
    REFUSED = "refused"
    BOUND = "bound"
    RUNNING = "running"
    TERMINATING = "terminating"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


class Count(NamedTuple):
    stage: Stage
    scheduler: str
    finished: int
    """When they ended, or 0."""
    pods: int
