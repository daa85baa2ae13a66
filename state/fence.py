"""The right to write to the API server, which an epoch has only while its Lease is freshly renewed."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from state.store import REPLICA, Store, milliseconds

_REFRESH_SECONDS = 0.25


class Standing(NamedTuple):
    now: float
    leases: Sequence[str]
    """The UIDs of the Leases that the epoch first held, or none if it has yet to."""
    remaining: float


class Fence:
    def __init__(self, store: Store, write_timeout: float) -> None:
        self._store = store
        self._write_timeout = write_timeout
        self._asked_at = self._open_until = float("-inf")

    def is_open(self) -> bool:
        """Asked just before each write is sent, so it does no I/O."""
        return time.monotonic() < self._open_until

    def refresh_if_due(self) -> None:
        if not self.is_open() or time.monotonic() - self._asked_at > _REFRESH_SECONDS:
            self.refresh()

    def refresh(self) -> Standing:
        asked_at = time.monotonic()  # before the call, so that a slow answer only shortens the time
        result = self._store.run("fence", replica=REPLICA, linger_ms=milliseconds(self._write_timeout))
        leases = (result["leases"] or "").split()
        standing = Standing(result["now"] / 1000, leases, result["remaining_ms"] / 1000)
        self._asked_at, self._open_until = asked_at, asked_at + standing.remaining
        return standing


def admit(store: Store, until: float, leases: Sequence[str] = ()) -> None:
    store.run("admit", until_ms=milliseconds(until), leases=leases)


def leave(store: Store, doubt: float) -> bool:
    """Signs this replica off. True if the Leases may be released.

    They may once nobody is left to write, and no write went unanswered in the last `doubt` seconds.
    """
    return bool(store.run("leave", replica=REPLICA, doubt_ms=milliseconds(doubt))["last"])
