"""Keeps forked children running until told to stop.

A child that ends is started again, after a pause that grows while it keeps failing. None outlives the
supervisor, however that ends. Children stay in its process group, so a signal to the group reaches them all.
"""

import ctypes
import gc
import logging
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NoReturn

from berth.errors import UserError

log = logging.getLogger(__name__)

GRACE_SECONDS = 10.0
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_CLEAN_ENDS = (0, -signal.SIGTERM)  # SIGTERM kills only a role that has yet to start work, or has finished it
_POLL_SECONDS = 0.1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0
_HEALTHY_AFTER = 30.0
_PR_SET_PDEATHSIG = 1


@dataclass
class _Child:
    name: str
    run: Callable[[], None]
    pid: int | None = None
    starts_at: float = 0.0
    pause: float = 0.0
    crashed_at: float = -math.inf


class Supervisor:
    """Use it from the main thread of a process that has no other: it forks and handles signals."""

    def __init__(self, roles: Mapping[str, Callable[[], None]], *, grace: float = GRACE_SECONDS) -> None:
        self._children = [_Child(name, run) for name, run in roles.items()]
        self._grace = grace
        self._stop_signals = 0

    def run(self, poll: Callable[[], None] = lambda: None) -> dict[str, float]:
        """Supervise until a stop signal, calling `poll` often.

        Returns how many seconds ago each role last crashed or had to be killed: infinity if it never did.
        """
        for number in _STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                signal.signal(number, self._count_stop_signal)
        gc.freeze()  # a collection in a child would copy every page it shares with us
        try:
            while not self._stop_signals:
                for child in self._children:
                    self._keep_running(child)
                poll()
                time.sleep(_POLL_SECONDS)
        finally:
            self._stop()
        return {child.name: time.monotonic() - child.crashed_at for child in self._children}

    def _count_stop_signal(self, *_: object) -> None:
        self._stop_signals += 1

    def _keep_running(self, child: _Child) -> None:
        now = time.monotonic()
        if child.pid is None:
            if now >= child.starts_at:
                child.starts_at = now
                child.pid = _fork(child)
                log.info("started %s as process %d", child.name, child.pid)
        elif (status := _reap(child)) is not None and not self._stop_signals:
            child.pause = next_pause(child.pause, lived=now - child.starts_at)
            child.starts_at = now + child.pause
            log.error("%s %s; starting it again in %g s", child.name, _fate(status), child.pause)

    def _stop(self) -> None:
        log.info("stopping")
        deadline = time.monotonic() + self._grace
        self._signal_all(signal.SIGTERM)
        # The third signal ends the grace. The second may be an echo: make and npm pass on what they get.
        while self._alive() and time.monotonic() < deadline and self._stop_signals < 3:
            time.sleep(_POLL_SECONDS / 4)
        stuck = self._alive()
        self._signal_all(signal.SIGKILL)
        for child in stuck:
            log.warning("killed %s, which did not stop in time", child.name)
            _reap(child, wait=True)

    def _alive(self) -> list[_Child]:
        for child in self._children:
            if child.pid is not None and (status := _reap(child)) is not None and status not in _CLEAN_ENDS:
                log.error("%s %s as it stopped", child.name, _fate(status))
        return [child for child in self._children if child.pid is not None]

    def _signal_all(self, number: int) -> None:
        for child in self._children:
            if child.pid is not None:
                os.kill(child.pid, number)


def next_pause(last_pause: float, lived: float) -> float:
    """How long to wait before starting a child again."""
    return _FIRST_PAUSE if lived >= _HEALTHY_AFTER else min(max(last_pause * 2, _FIRST_PAUSE), _LONGEST_PAUSE)


def _fate(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def _reap(child: _Child, *, wait: bool = False) -> int | None:
    """The exit code if the child has ended, negative for a signal."""
    assert child.pid is not None
    pid, status = os.waitpid(child.pid, 0 if wait else os.WNOHANG)
    if not pid:
        return None
    child.pid = None
    code = os.waitstatus_to_exitcode(status)
    if code not in _CLEAN_ENDS:
        child.crashed_at = time.monotonic()
    return code


def _fork(child: _Child) -> int:
    supervisor = os.getpid()
    sys.stdout.flush()
    # Held back, so that the child never runs our handler in place of stopping.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        if (pid := os.fork()) == 0:
            _be_child(child, supervisor)
        return pid
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _be_child(child: _Child, supervisor: int) -> NoReturn:
    code = 1
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal's signals are for the supervisor
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        _die_with(supervisor)
        child.run()
        code = 0
    except SystemExit as request:
        code = request.code if isinstance(request.code, int) else int(request.code is not None)
    except UserError as error:
        log.error("%s", error)
        code = 2
    except BaseException:
        log.exception("%s failed", child.name)
    finally:
        try:
            sys.stdout.flush()
        finally:
            os._exit(code)  # the supervisor's clean-up, further up this stack, is not ours to run


def _die_with(supervisor: int) -> None:
    def watch() -> None:
        while os.getppid() == supervisor:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=watch, daemon=True).start()
    if os.getppid() != supervisor:
        os._exit(1)
