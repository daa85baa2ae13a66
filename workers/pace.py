"""Paces a watcher's appends: a few events go at once, and a steady flow goes in batches.

Each append costs a few tasks whatever its size, so under load fewer and larger ones cost far less a pod.
"""

import time

_APPENDS_A_SECOND = 5
_BURST = 8


class Pace:
    def __init__(self) -> None:
        self._paid_until = 0.0

    def pause(self) -> float:
        """Counts one append, and gives the seconds to let events gather before the next."""
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now) + 1 / _APPENDS_A_SECOND
        return max(self._paid_until - now - _BURST / _APPENDS_A_SECOND, 0)
