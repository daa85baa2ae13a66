"""Says in the log and the history why the ledger is rebuilt, and when work resumes."""

import logging
import time

from berth.policy import history
from state.epochs import cause_of_epoch
from state.history import record
from state.status import read_status
from state.store import Store

log = logging.getLogger(__name__)


class Rebuilds:
    """One watcher's view of them. It outlives epochs, and so knows a loss of data from a first start."""

    def __init__(self) -> None:
        self._has_seen_a_ledger = False
        self._is_first = True
        self._began: float | None = None

    def join(self, store: Store) -> None:
        """Call it once for each epoch."""
        self._is_first = not self._has_seen_a_ledger
        if self._is_first and read_status(store).gate_open:
            self._has_seen_a_ledger = True
            return
        cause = cause_of_epoch(store.redis, store.prefix, had_ledger=not self._is_first)
        message = f"{cause}. The ledger is being built from the API server, and nothing is placed until then"
        record(store, [history.of_epoch(store.epoch, "Rebuilding", message, store.now())])
        log.log(logging.INFO if self._is_first else logging.WARNING, "%s", message)
        self._has_seen_a_ledger, self._began = True, self._began or time.monotonic()

    def look(self, store: Store) -> None:
        if self._began is None or not read_status(store).gate_open:
            return
        outcome = "built, and work begins" if self._is_first else "rebuilt, and work has resumed"
        message = f"The ledger is {outcome} after {time.monotonic() - self._began:.1f} s"
        record(store, [history.of_epoch(store.epoch, "Ready", message, store.now())])
        log.log(logging.INFO if self._is_first else logging.WARNING, "%s", message)
        self._began = None
