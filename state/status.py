"""How the ledger is doing."""

from collections.abc import Iterable

from pydantic import BaseModel

from berth.model.kinds import KINDS
from berth.settings import Lane
from state.queue import QUEUE_LANES
from state.store import Store

STALL_SECONDS = 30
"""A lane stands still once it has had work, and done none, for this long."""

_NEEDED_TO_BE_READY = (Lane.INGEST, Lane.DECIDE)  # tenants can slow the others down


class FeedStatus(BaseModel):
    listed: bool
    lag: int
    """Stream entries not yet applied."""
    watcher: str


class QueueStatus(BaseModel):
    active: int
    taken: int
    backing_off: int
    parked: int


class LaneStatus(BaseModel):
    backlog: int
    """Items and parked groups that wait for a process. For ingest, batches of events."""
    oldest_seconds: float
    still_seconds: float
    """For how long it has had work and done none."""


class Status(BaseModel):
    epoch: str
    gate_open: bool
    may_write: bool
    position: int
    holds: int
    unreadable: int
    replicas: list[str]
    feeds: dict[str, FeedStatus]
    queues: dict[str, QueueStatus]
    lanes: dict[str, LaneStatus]
    counts: dict[str, int]
    troubles: dict[str, str]
    rivals: str = ""
    """The pods of Neon's scheduler that run under one of Berth's names."""

    shortage: str = ""
    """Says that Redis is full."""

    @property
    def is_rebuilding(self) -> bool:
        return bool(self.replicas) and not (self.gate_open or self.rivals)

    def stalls(self, lanes: Iterable[Lane] = Lane) -> list[str]:
        return [
            f"the {name} lane, which has stood still for {lane.still_seconds:.0f} s with a backlog of "
            f"{lane.backlog:,}: check that a worker serves it"
            for name in lanes
            if (lane := self.lanes[name]).still_seconds >= STALL_SECONDS
        ]

    def waiting_for(self) -> list[str]:
        """What keeps Berth from being ready; nothing once it is."""
        if self.shortage:
            return [f"room in Redis: {self.shortage}"]
        if self.rivals:
            return [f"Neon's scheduler to stop, as it has the same name: pod {self.rivals}"]
        if not self.gate_open and not self.may_write:
            return [self.troubles.get("lease", "the Lease")]
        lists = [
            f"the first list of {kind}" + (f": {self.troubles[kind]}" if kind in self.troubles else "")
            for kind, feed in sorted(self.feeds.items())
            if not feed.listed
        ]
        restoring = (
            [] if self.gate_open or lists else ["the room of bookings and running gangs to be restored"]
        )
        return self.stalls(_NEEDED_TO_BE_READY) + lists + restoring


def read_status(store: Store) -> Status:
    fields = store.run("status", kinds=list(KINDS), queues=QUEUE_LANES)
    fields["lanes"] = {
        lane.value: LaneStatus(
            backlog=each["backlog"],
            oldest_seconds=each["oldest_ms"] / 1000,
            still_seconds=each["still_ms"] / 1000,
        )
        for lane in Lane
        for each in [fields["lanes"][lane]]
    }
    fields["shortage"] = store.shortage()
    fields["replicas"] = fields["replicas"].split()
    return Status.model_validate(fields | {name: dict(fields[name]) for name in ("counts", "troubles")})
