"""Waiting for a condition, never for a fixed time."""

import inspect
import time

TIMEOUT = 90  # generous, because it is only ever spent on a failing test


def eventually(condition, *, timeout=TIMEOUT):
    """Call `condition` until it returns something true, and return that.

    A failed `assert`, a missing key and a refused connection inside it count as "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        error = None
        try:
            if result := condition():
                return result
        except (AssertionError, LookupError, ConnectionError) as raised:
            result = error = raised
        if time.monotonic() > deadline:
            raise AssertionError(f"after {timeout} s, still {result!r}:\n{_source(condition)}") from error
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)


def _source(condition):
    try:
        return inspect.getsource(condition)
    except (OSError, TypeError):
        return repr(condition)
