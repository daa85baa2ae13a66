"""Ends a worker whose event loop has hung, so that it is started again. No probe can see that loop."""

import logging
import os
import signal
import traceback
from types import FrameType

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 60  # well over one attempt to reach Redis through silent Sentinels

_watched: set[int] = set()


def start() -> None:
    """Watches this process, and none that it forks."""
    _watched.add(os.getpid())
    signal.signal(signal.SIGALRM, _give_up)
    reassure()


def reassure(**_: object) -> None:
    if os.getpid() in _watched:
        signal.alarm(PATIENCE_SECONDS)


def _give_up(_: int, frame: FrameType | None) -> None:
    try:
        where = {"traceback": "".join(traceback.format_stack(frame))}
        log.error("the worker's event loop has stood still for %d s", PATIENCE_SECONDS, extra=where)
    finally:
        os._exit(1)  # an exception would be caught by whatever hangs
