"""The task that applies a kind's events to the ledger."""

import time

from berth.model.kinds import KINDS
from state.ingest import apply_next
from tasks.drain import Tally, summary
from tasks.runtime import Runtime

_SLICE_SECONDS = 0.05  # then the kind goes behind the others, which share this process


def ingest(runtime: Runtime, kind: str) -> str:
    applied = 0
    deadline = time.monotonic() + _SLICE_SECONDS
    while (changes := apply_next(runtime.store, runtime.settings, KINDS[kind])) is not None:
        applied += changes
        if time.monotonic() > deadline:
            runtime.store.ring(f"ingest:{kind}")
            break
    return summary(Tally({f"changes to {kind}": applied}))
