"""The CPU time and memory of a process and all its descendants."""

import contextlib
import time

import psutil

_CALM_SHARE = 0.15
_CALM_SECONDS = 0.3


def family(*pids: int) -> list[psutil.Process]:
    parents = map(psutil.Process, pids)
    return [each for parent in parents for each in (parent, *parent.children(recursive=True))]


def cpu_seconds(*pids: int) -> float:
    """Includes descendants that have ended and were waited for."""
    total = 0.0
    for process in family(*pids):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def core_share(seconds: float, *pids: int) -> float:
    """How much of one core they use over the next `seconds`."""
    before, started = cpu_seconds(*pids), time.perf_counter()
    time.sleep(seconds)
    return (cpu_seconds(*pids) - before) / (time.perf_counter() - started)


def settle(*pids: int, patience: float = 20) -> None:
    """Let start-up work finish, so that it is not counted as part of what follows."""
    deadline = time.monotonic() + patience
    while core_share(_CALM_SECONDS, *pids) > _CALM_SHARE and time.monotonic() < deadline:
        pass


def proportional_megabytes(*pids: int) -> float:
    """The PSS of them all, in which a page that they share counts once."""
    return sum(each.memory_full_info().pss for each in family(*pids)) / 1e6


def megabytes(process: psutil.Process) -> float:
    """Resident memory, in which pages shared with other processes count in full."""
    return process.memory_info().rss / 1e6
