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
from typing import TypeVar

T = TypeVar("T")

_uncharged = ContextVar("uncharged", default=0.0)
_deadline = ContextVar("deadline", default=math.inf)


class OverTime(Exception):
    """The decision has used up its CPU time."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Limits nest, and the earliest counts."""
    token = _deadline.set(min(_deadline.get(), _charged() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    if (deadline := _deadline.get()) < math.inf and _charged() > deadline:
        raise OverTime


def paced(items: Iterable[T]) -> Iterator[T]:
    """The items, with a `check_time` before each."""
    for item in items:
        check_time()
        yield item


@contextmanager
def uncharged() -> Iterator[None]:
    """For work that serves every later decision: it is not interrupted, and counts against no limit."""
    token, began = _deadline.set(math.inf), _charged()
    try:
        yield
    finally:
        _uncharged.set(time.thread_time() - began)
        _deadline.reset(token)


def _charged() -> float:
    return time.thread_time() - _uncharged.get()
