"""Which processes run. Zombies do not count."""

from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
"""Where `python -m berth_cli` finds this checkout."""


def descendants(pid):
    with suppress(psutil.NoSuchProcess):
        return running(child.pid for child in psutil.Process(pid).children(recursive=True))
    return set()


def running(pids):
    return {pid for pid in pids if _runs(pid)}


def _runs(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
