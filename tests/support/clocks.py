"""Berth limits and shares out its own time, so what one call of a task does depends on the machine."""

import gc
import time
from contextlib import contextmanager

import pytest

_CPU_SPEEDUP = 1000
_WALL_SECONDS = {
    "tasks.drain.SLICE_SECONDS": 5,
    "tasks.gangs.cycle._BATCH_SECONDS": 30,
    "tasks.requests.cycle._BATCH_SECONDS": 30,
    "tasks.review._LONGEST_REVIEW": 30,
    "tasks.runtime._BATCH_SECONDS": 30,
}


@contextmanager
def ample_time():
    """No decision of this process runs out of time, no batch is cut short, and no review earns a pause."""
    cpu_time = time.thread_time
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "thread_time", lambda: cpu_time() / _CPU_SPEEDUP)
        for name, seconds in _WALL_SECONDS.items():
            patch.setattr(name, seconds)
        yield


@contextmanager
def real_time():
    """The real limits, with no garbage collection: a decision would be charged for it."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
