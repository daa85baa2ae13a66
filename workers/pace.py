"""Paces a watcher's appends: the heavier the flow of events, the longer it lets them gather.

Each append costs a few tasks whatever its size, so under load fewer and larger ones cost far less a pod.
"""

import math

_LONGEST_PAUSE = 0.2
_HEAVY_FLOW = 60  # events a second, from which the pause is the longest
_MEMORY_SECONDS = 0.5


class Pace:
    def __init__(self) -> None:
        self._flow = 0.0
        self._as_of = 0.0

    def pause(self, events: int, now: float) -> float:
        """Counts the events just appended, and gives the seconds to let more gather."""
        self._flow = self._flow * math.exp((self._as_of - now) / _MEMORY_SECONDS) + events / _MEMORY_SECONDS
        self._as_of = now
        return _LONGEST_PAUSE * min(self._flow / _HEAVY_FLOW, 1) ** 2
