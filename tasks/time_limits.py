"""How much CPU time a decision may take in each lane.

In `decide`, each decision gets a few milliseconds. What it takes beyond them comes out of its namespace's
credit, which grows with time. So neither one costly object nor a thousand can hold up the others.
"""

import time
from collections.abc import Callable
from typing import TypeVar

from berth.placement.time_limit import OverTime, time_limit
from berth.settings import Lane

T = TypeVar("T")

LONGEST_SEARCH = 60
"""Seconds. What takes longer in the search lane is refused."""

_FREE_SECONDS = 0.005
_FREE_SECONDS_A_POD = 0.0005
_MOST_FREE_PODS = 256
_MOST_CREDIT = 0.2
_CREDIT_A_SECOND = 0.2
_OVERRUN_COST = 0.025  # about what a decision takes to notice that it is over
_MOST_DEBT = 0.25


class TimeLimits:
    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}
        """For each namespace that has used credit, when it has all of it again."""

    def run(self, lane: Lane, namespace: str, decide: Callable[[], T], pods: int = 1) -> T:
        """Raises `OverTime`. `decide` must undo what it did if it is interrupted, and may be called twice."""
        if lane is not Lane.DECIDE:
            with time_limit(LONGEST_SEARCH):
                return decide()
        free = _FREE_SECONDS + _FREE_SECONDS_A_POD * min(pods, _MOST_FREE_PODS)
        had_credit = self._credit(namespace) > 0
        try:
            return self._charged(namespace, decide, free)
        except OverTime:
            if not had_credit:
                raise
        # The time may have gone into an index that is now built.
        return self._charged(namespace, decide, free)

    def charge(self, namespace: str, seconds: float) -> None:
        """For work that has no free milliseconds."""
        self._set_credit(namespace, self._credit(namespace) - seconds)

    def _charged(self, namespace: str, decide: Callable[[], T], free: float) -> T:
        credit, started = self._credit(namespace), time.thread_time()
        if credit < -_MOST_DEBT:
            raise OverTime
        try:
            with time_limit(free + max(credit, 0)):
                return decide()
        finally:
            if (excess := time.thread_time() - started - free) > 0:
                left = credit - excess if excess < credit else min(credit, 0) - _OVERRUN_COST
                self._set_credit(namespace, left)

    def _credit(self, namespace: str) -> float:
        return _MOST_CREDIT - max(self._full_at.get(namespace, 0) - time.monotonic(), 0) * _CREDIT_A_SECOND

    def _set_credit(self, namespace: str, credit: float) -> None:
        now = time.monotonic()
        if namespace not in self._full_at:
            self._full_at = {name: at for name, at in self._full_at.items() if at > now}
        self._full_at[namespace] = now + (_MOST_CREDIT - credit) / _CREDIT_A_SECOND
