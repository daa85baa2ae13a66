"""Ends the note of an allocation in flight once the ledger's copy of the claim shows how the write went.

If the hold has gone and the claim has not moved, the write may never have been sent, or may yet land.
Touching the claim at that version decides it: one of the two writes wins, and either way an event follows.
"""

from berth.model.base import timestamp
from berth.model.claims import AllocationInFlight
from berth.model.cures import RELEASED
from berth.model.kinds import CLAIMS
from state import allocations
from state.queue import ALLOCATION_QUEUE, Batch, Outcome, Park
from tasks.devices.edits import guarded
from tasks.drain import WRITE_BACKOFF, Tally, drain
from tasks.runtime import Runtime

ABANDONED = "berth/allocation-abandoned"


def confirm_allocations(runtime: Runtime) -> str:
    return drain(runtime, ALLOCATION_QUEUE, _attempt)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    snapshot = runtime.snapshot
    park = Park("in flight", frozenset({CLAIMS.name, RELEASED}), snapshot.position)
    decided, touches, outcomes = [], [], []
    for item in batch.items:
        note = AllocationInFlight.decode(item.body)
        if note.is_decided_by(snapshot.objects(CLAIMS).get(note.claim)):
            decided.append(item.id)
            outcomes.append(Outcome(item.id))
        elif note.hold in snapshot.holds:
            outcomes.append(Outcome(item.id, park=park))
        else:
            if item.backoff_ends <= batch.now:
                touch = {"metadata": {"annotations": {ABANDONED: f"{timestamp(batch.now)} {note.version}"}}}
                touches.append(guarded(CLAIMS.resource, note.claim, note.version, touch))
            outcomes.append(Outcome(item.id, park=park, backoff=WRITE_BACKOFF))
    allocations.end(runtime.store, decided)
    tally["allocations confirmed"] += len(decided)
    tally["allocations abandoned"] += sum(reply.ok for reply in runtime.api.send_all(touches))
    return outcomes
