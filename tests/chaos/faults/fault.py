"""What a fault is, and the means that several share."""

import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

from tests.chaos.harness.stage import LEASE

# Two faults that need the same thing are never in one round.
PROCESSES, REDIS, BELLS, API, OBJECTS = "processes", "redis", "bells", "api", "objects"
EPOCH = "epoch"
"""Needed to end an epoch, and to stall a write past the margin: both at once are the design's known limit."""
TRAFFIC = "traffic"
"""Needed to stop all writes, and to wait for one."""

PAST_LEASES = LEASE + 1.5
_PATIENCE = 6


class Fault(NamedTuple):
    name: str
    needs: set[str]
    strike: Callable
    """Given the stage and dice, it does its harm, undoes what an operator need not, and says if it struck."""
    rarity: int = 1
    """A slow fault is in only one of this many decks."""


def provoked(stage, promise, has_happened):
    """Has the load ask for that sort of promise until something has happened, or for a while."""
    deadline = time.monotonic() + _PATIENCE
    for turn in itertools.count():
        if has_happened() or time.monotonic() > deadline:
            break
        if turn % 25 == 0:
            stage.load.provoke(promise)
        time.sleep(0.02)
    return bool(has_happened())


def a_while(dice):
    """Sometimes within the leases, and sometimes past them."""
    time.sleep(dice.uniform(0.5, PAST_LEASES))
