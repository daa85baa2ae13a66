"""How the ledger is doing."""

from pydantic import BaseModel

from berth.model.kinds import KINDS
from state.queue import QUEUES
from state.store import Store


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
    counts: dict[str, int]
    troubles: dict[str, str]
    rivals: str = ""
    """The pods of Neon's scheduler that run under one of Berth's names."""

    def waiting_for(self) -> list[str]:
        """What keeps Berth from being ready; nothing once it is."""
        if self.rivals:
            return [f"Neon's scheduler to stop, as it has the same name: pod {self.rivals}"]
        if not self.gate_open and not self.may_write:
            return [self.troubles.get("lease", "the Lease")]
        return [
            f"the first list of {kind}" + (f": {self.troubles[kind]}" if kind in self.troubles else "")
            for kind, feed in sorted(self.feeds.items())
            if not feed.listed
        ]


def read_status(store: Store) -> Status:
    fields = store.run("status", kinds=list(KINDS), queues=[queue.name for queue in QUEUES])
    fields["replicas"] = fields["replicas"].split()
    return Status.model_validate(fields | {name: dict(fields[name]) for name in ("counts", "troubles")})
