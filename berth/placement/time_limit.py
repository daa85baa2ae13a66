"""A limit on the CPU time of one decision.

Every loop whose length a tenant chooses calls `check_time`. It raises only between steps, so `what_if` can
undo the decision, and whatever was cached until then stays valid. So nothing that a `View` does on being
told of a change may call it.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


class OverTime(Exception):
    """The decision has used up its CPU time."""


@dataclass
class _Limit:
    deadline: float
    safe_until: float = 0
    """By the wall clock, which never runs slower than the CPU's, and costs no system call to read."""


_NO_LIMIT = _Limit(math.inf)
_uncharged = ContextVar("uncharged", default=0.0)
_limit = ContextVar("limit", default=_NO_LIMIT)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Limits nest, and the earliest counts."""
    token = _limit.set(_Limit(min(_limit.get().deadline, _charged() + seconds)))
    try:
        yield
    finally:
        _limit.reset(token)


def check_time() -> None:
    limit, now = _limit.get(), time.monotonic()
    if now >= limit.safe_until and limit is not _NO_LIMIT:
        if (left := limit.deadline - _charged()) < 0:
            raise OverTime
        limit.safe_until = now + left


def paced(items: Iterable[T]) -> Iterator[T]:
    """The items, with a `check_time` before each."""
    for item in items:
        check_time()
        yield item


@contextmanager
def uncharged() -> Iterator[None]:
    """For work that serves every later decision: it is not interrupted, and counts against no limit."""
    token, began = _limit.set(_NO_LIMIT), _charged()
    try:
        yield
    finally:
        _uncharged.set(time.thread_time() - began)
        _limit.reset(token)


def _charged() -> float:
    return time.thread_time() - _uncharged.get()
