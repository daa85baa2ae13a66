"""The tick: it fires timers, ends expired leases, trims the log and runs the safety sweep."""

from collections.abc import Mapping

from berth.model.kinds import KINDS
from berth.settings import Lane
from state.queue import QUEUE_LANES
from state.store import Store, milliseconds


def tick(store: Store, sweep_interval: float, broker_keys: Mapping[Lane, str]) -> None:
    store.run(
        "tick",
        kinds=list(KINDS),
        queues=QUEUE_LANES,
        sweep_ms=milliseconds(sweep_interval),
        brokers={lane.value: key for lane, key in broker_keys.items()},
    )
