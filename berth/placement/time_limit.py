"""A limit on the CPU time of one decision.

Every loop whose length a tenant chooses calls `check_time`. It raises only between steps, so `what_if` can
undo the decision, and whatever was cached until then stays valid.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar("deadline", default=math.inf)


class OverTime(Exception):
    """The decision has used up its CPU time."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Limits nest, and the earliest counts."""
    token = _deadline.set(min(_deadline.get(), time.thread_time() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    if (deadline := _deadline.get()) < math.inf and time.thread_time() > deadline:
        raise OverTime
