"""Paces a watcher's appends: a trickle of events goes at once, and a heavy flow goes in batches.

Each append costs a few tasks whatever its size, so under load fewer and larger ones cost far less a pod.
"""

_UNPACED_EVENTS_A_SECOND = 25
_BURST_SECONDS = 1.0
_LONGEST_PAUSE = 0.2


class Pace:
    def __init__(self) -> None:
        self._paid_until = 0.0

    def pause(self, events: int, now: float) -> float:
        """Counts the events just appended, and gives the seconds to let more gather."""
        owed = max(self._paid_until - now, 0) + events / _UNPACED_EVENTS_A_SECOND
        owed = min(owed, _BURST_SECONDS + _LONGEST_PAUSE)
        self._paid_until = now + owed
        return max(owed - _BURST_SECONDS, 0)
