"""What a fault is, and the means that several share."""

import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

from tests.chaos.harness.stage import LEASE

# Two faults that need the same thing are never in one round.
REDIS, BELLS, API, OBJECTS, EPOCH = "redis", "bells", "api", "objects", "epoch"

PAST_LEASES = LEASE + 1.5
_TIMEOUT = 11
"""Long enough for Berth to get over another fault of the round, which the round must wait for anyway."""


class Fault(NamedTuple):
    name: str
    needs: set[str]
    strike: Callable
    """Given the stage and dice, it does its harm, undoes what an operator need not, and says if it struck."""
    rarity: int = 1
    """A slow fault is in only one of this many decks."""
    stalls: bool = False
    """It can hold a write past the margin. With a change of epoch, that is the design's known limit."""
    halts: bool = False
    """It may stop all work, so it gives the others of its round a start."""
    deletes: bool = False

    def goes_with(self, other):
        is_past_limit = any(one.stalls and EPOCH in two.needs for one, two in ((self, other), (other, self)))
        return not (is_past_limit or self.needs & other.needs)


def provoked(stage, promise, has_happened):
    """Has the load ask for that sort of promise until something has happened, or for a while."""
    deadline = time.monotonic() + _TIMEOUT
    for turn in itertools.count():
        if has_happened() or time.monotonic() > deadline:
            break
        if turn % 5 == 0:
            stage.load.provoke(promise)
        time.sleep(0.02)
    return bool(has_happened())


def a_while(dice):
    """Sometimes within the leases, and sometimes past them."""
    time.sleep(dice.uniform(0.5, PAST_LEASES))
