"""A run is a series of rounds: a few faults strike at once under load, and then Berth must settle.

The seed fixes the order of the faults and their choices. What each one hits also depends on timing.
"""

import itertools
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.chaos.checker.liveness import broken_layout

_FAULTS_A_ROUND = 10
_HEAD_START = 3
_TRIES = 5


@dataclass
class Outcome:
    struck: Counter = field(default_factory=Counter)
    missed: Counter = field(default_factory=Counter)
    """Faults that found nothing to hit, such as a trap that no message came to."""
    problems: list = field(default_factory=list)


def decks(faults, seed):
    """Shuffled decks without end, so that no fault is left out for long."""
    dice = random.Random(f"decks {seed}")
    for number in itertools.count():
        deck = [fault for at, fault in enumerate(faults) if (number + at + seed) % fault.rarity == 0]
        yield from dice.sample(deck, len(deck))


def play(stage, faults, seed, *, until=lambda outcome: False, deletions=True, report=lambda line: None):
    """Plays the faults in turn, and stops at the first round that goes wrong. One that misses comes again."""
    outcome, faults, hand, tries = Outcome(), iter(faults), [], Counter()
    for number in itertools.count(1):
        hand += itertools.islice(faults, max(2 * _FAULTS_A_ROUND - len(hand), 0))
        if not hand or until(outcome):
            break
        chosen, started = _compatible(hand), time.monotonic()
        hits = _strike(stage, chosen, f"{seed} {number}")
        healed = time.monotonic()
        for fault, hit in zip(chosen, hits, strict=True):
            (outcome.struck if hit else outcome.missed)[fault.name] += 1
            tries[fault.name] = 0 if hit else tries[fault.name] + 1
            if 0 < tries[fault.name] < _TRIES:
                hand.append(fault)
        outcome.problems = [*stage.settle(), *stage.checker.violations]
        names = "; ".join(f.name + ("" if hit else " (missed)") for f, hit in zip(chosen, hits, strict=True))
        report(
            f"round {number} ({healed - started:.0f} s, settled in {time.monotonic() - healed:.0f}): {names}"
        )
        if outcome.problems:
            return outcome
    outcome.problems = [*stage.differences_from_a_rebuild(), *stage.checker.violations]
    if not deletions:
        outcome.problems += broken_layout(stage.look())
    return outcome


def _compatible(hand):
    """Takes out of the hand the first faults that can strike together."""
    chosen = []
    for fault in list(hand):
        if len(chosen) < _FAULTS_A_ROUND and all(fault.goes_with(each) for each in chosen):
            chosen.append(fault)
            hand.remove(fault)
    return chosen


def _strike(stage, faults, seed):
    def strike(fault):
        dice = random.Random(f"{seed} {fault.name}")
        time.sleep(dice.uniform(0, 1) + (_HEAD_START if fault.halts else 0))
        return fault.strike(stage, dice)

    with stage.load.flowing(), ThreadPoolExecutor(len(faults)) as threads:
        return list(threads.map(strike, faults))
