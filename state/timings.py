"""The latency histograms that `lua/lib/timings.lua` keeps for all workers."""

from collections import defaultdict
from dataclasses import dataclass, field

from state.store import Store


@dataclass
class Timing:
    seconds: float = 0
    """The sum of all that was observed."""
    buckets: dict[float, int] = field(default_factory=dict)
    """By upper bound in seconds, how many fell between it and half of it."""

    def up_to(self, bound: float) -> int:
        return sum(count for upper, count in self.buckets.items() if upper <= bound)


def read_timings(store: Store) -> defaultdict[str, Timing]:
    timings = defaultdict[str, Timing](Timing)
    for key, value in store.redis.hgetall(store.key("timings")).items():
        name, part = str(key).split()
        if part == "sum":
            timings[name].seconds = int(value) / 1000
        else:
            timings[name].buckets[int(part) / 1000] = int(value)
    return timings
