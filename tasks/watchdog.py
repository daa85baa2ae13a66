"""Ends a worker whose event loop has hung, so that it is started again. No probe can see that loop."""

import logging
import os
import signal
import traceback
from types import FrameType

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60  # well over one attempt to reach Redis through silent Sentinels
_STEP_SECONDS = 3  # silence is counted in steps, so a process that was stopped loses only one


class Watchdog:
    def __init__(self) -> None:
        self._watched_pid: int | None = None
        self._silent_seconds = 0
        self._extra_seconds = 0

    def start(self) -> None:
        """Watches this process, and none that it forks."""
        self._watched_pid = os.getpid()
        signal.signal(signal.SIGALRM, self._count_silence)
        self.reassure()

    def reassure(self, **_: object) -> None:
        if os.getpid() == self._watched_pid:
            self._silent_seconds = 0
            signal.alarm(_STEP_SECONDS)

    def wait_longer(self, seconds: int, **_: object) -> None:
        self._extra_seconds = seconds

    def _count_silence(self, _: int, frame: FrameType | None) -> None:
        self._silent_seconds += _STEP_SECONDS
        signal.alarm(_STEP_SECONDS)
        if self._silent_seconds < TIMEOUT_SECONDS + self._extra_seconds:
            return
        signal.signal(signal.SIGALRM, _give_up)  # the log may be what hangs
        try:
            where = {"traceback": "".join(traceback.format_stack(frame))}
            log.error("the worker's event loop has stood still for %d s", self._silent_seconds, extra=where)
        finally:
            _give_up()


def _give_up(*_: object) -> None:
    os._exit(1)  # an exception would be caught by whatever hangs


watchdog = Watchdog()
