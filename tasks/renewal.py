"""Keeps the leases of the batches that this process works on, so that long work is done once.

A process that dies or is frozen renews nothing, and its batches go to another.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from state import queue as queues
from state.connection import LEDGER_ERRORS
from state.fence import Fence
from state.queue import Batch, Queue
from state.store import Store

_RENEWALS_A_LEASE = 4


class Renewal:
    def __init__(self, store: Store, fence: Fence, lease: float) -> None:
        self._store, self._fence, self._lease = store, fence, lease
        self._batches: dict[int, tuple[Queue, Batch]] = {}
        self._lock = threading.Lock()
        self._is_running = False

    @contextmanager
    def keeping(self, queue: Queue, batch: Batch) -> Iterator[None]:
        with self._lock:
            self._batches[id(batch)] = queue, batch
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="renewal", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                del self._batches[id(batch)]

    def _run(self) -> None:
        while True:
            time.sleep(self._lease / _RENEWALS_A_LEASE)
            with self._lock:
                if not (batches := list(self._batches.values())):
                    self._is_running = False
                    return
            with suppress(*LEDGER_ERRORS):
                queues.renew(self._store, batches, self._lease)
                self._fence.refresh()  # for the writes that wait for their namespace's share
