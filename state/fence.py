"""The right to write to the API server, which an epoch has only while its Lease is freshly renewed.

The next epoch waits for the Lease's duration and the usual write timeout. A write that needs longer is
announced in the ledger first, and sent only once the Lease has been written with a duration that covers it.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from berth.settings import Settings
from state.connection import LEDGER_ERRORS
from state.store import REPLICA, Store, milliseconds

WRITABLE_SHARE = 0.8
"""Of the Lease's duration, from its renewal."""
EXTRA_SECONDS = 1.0
"""What a new epoch waits beyond the Lease's duration and the write timeout."""

_REFRESH_SECONDS = 0.25


def margin_seconds(settings: Settings) -> float:
    """For how long a write may stall between the fence and the API server, or outlast its timeout."""
    return settings.lease_duration * (1 - WRITABLE_SHARE) + EXTRA_SECONDS


class FenceState(NamedTuple):
    now: float
    leases: Sequence[str]
    """The UIDs of the Leases that the epoch first held, or none if it has yet to."""
    remaining: float
    long_writes: int
    """How many are announced and may yet land."""
    announced: int
    """The serial of the last long write."""
    covered: int
    """The serial of the last one that the Leases allow for."""


class Fence:
    def __init__(self, store: Store, write_timeout: float) -> None:
        self._store = store
        self._write_timeout = write_timeout
        self._asked_at = self._open_until = float("-inf")
        self._covered = 0

    def is_open(self) -> bool:
        """Asked just before each write is sent, so it does no I/O."""
        return time.monotonic() < self._open_until

    def refresh_if_due(self) -> None:
        if not self.is_open() or time.monotonic() - self._asked_at > _REFRESH_SECONDS:
            self.refresh()

    def refresh(self) -> FenceState:
        asked_at = time.monotonic()  # before the call, so that a slow answer only shortens the time
        result = self._store.run("fence", replica=REPLICA, linger_ms=milliseconds(self._write_timeout))
        leases = (result["leases"] or "").split()
        long_writes = (result[name] for name in ("long_writes", "announced", "covered"))
        state = FenceState(result["now"] / 1000, leases, result["remaining_ms"] / 1000, *long_writes)
        self._covered = state.covered
        self._asked_at, self._open_until = asked_at, asked_at + state.remaining
        return state

    def announce_long_write(self, lifetime: float) -> int | None:
        """Gives its serial. The Leases stay extended until it is ended, or for `lifetime` seconds."""
        with suppress(*LEDGER_ERRORS):
            return int(self._store.run("long_write", lifetime_ms=milliseconds(lifetime))["serial"])
        return None

    def covers(self, serial: int) -> bool:
        with suppress(*LEDGER_ERRORS):
            if self._covered < serial:
                self.refresh_if_due()
        return self._covered >= serial

    def end_long_write(self, serial: int) -> None:
        """Only for a write that can no longer land."""
        with suppress(*LEDGER_ERRORS):
            self._store.run("long_write", ended=serial)


def admit(store: Store, until: float, leases: Sequence[str] = (), covered: int = 0) -> None:
    store.run("admit", until_ms=milliseconds(until), leases=leases, covered=covered)


def leave(store: Store, doubt: float) -> bool:
    """Signs this replica off. True if the Leases may be released.

    They may once nobody is left to write, and no write went unanswered in the last `doubt` seconds.
    """
    return bool(store.run("leave", replica=REPLICA, doubt_ms=milliseconds(doubt))["last"])
