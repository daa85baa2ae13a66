"""The task that applies a kind's events to the ledger."""

import time

from berth.model.kinds import KINDS
from state.ingest import apply_next
from tasks.drain import SLICE_SECONDS, Tally, summary
from tasks.runtime import Runtime


def ingest(runtime: Runtime, kind: str) -> str:
    applied = 0
    deadline = time.monotonic() + SLICE_SECONDS
    while (changes := apply_next(runtime.store, runtime.settings, KINDS[kind])) is not None:
        applied += changes
        if time.monotonic() > deadline:
            runtime.store.ring(f"ingest:{kind}")
            break
    return summary(Tally({f"changes to {kind}": applied}))
