"""Makes answers in one thread beside Flower's loop, and shares each among all who ask for its address.

A page that refreshes itself gets the last answer until the cost of that is paid off. So however many pages
are open, and however large the cluster, they take a fixed share of a core. Only their figures get older.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from workers.cluster.address import Address

SHARE_OF_A_CORE = 0.02
_FRESH_SECONDS = 0.5
_OLDEST_SECONDS = 120
_OPEN_SECONDS = 5
"""A page asks every two seconds, so one that has not for this long is closed or hidden."""
_MOST_KEPT = 64


class Answer(NamedTuple):
    status: int
    html: bytes
    cpu_seconds: float = 0


@dataclass
class _Kept:
    answer: asyncio.Future[Answer]
    made: float
    asked: float


class Answers:
    def __init__(
        self, make: Callable[[Address], Answer], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._make, self._clock = make, clock
        self._thread = ThreadPoolExecutor(1, "cluster-page")
        self._kept: dict[Address, _Kept] = {}
        """The most lately asked for come last."""

    async def get(self, address: Address, *, is_refresh: bool) -> Answer:
        now, kept = self._clock(), self._kept.pop(address, None)
        if kept is None or (kept.answer.done() and now - kept.made > self._life(kept, now, is_refresh)):
            kept = _Kept(asyncio.wrap_future(self._thread.submit(self._make, address)), now, now)
        kept.asked, self._kept[address] = now, kept
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        return await asyncio.shield(kept.answer)

    def _life(self, kept: _Kept, now: float, is_refresh: bool) -> float:
        if not is_refresh or kept.answer.exception():
            return _FRESH_SECONDS
        views = 1 + sum(now - each.asked < _OPEN_SECONDS for each in self._kept.values())
        paid_off = kept.answer.result().cpu_seconds * views / SHARE_OF_A_CORE
        return min(max(paid_off, _FRESH_SECONDS), _OLDEST_SECONDS)
