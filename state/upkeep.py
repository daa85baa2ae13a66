"""The ledger's clockwork: timers, expired leases, trimming and the safety sweep."""

from berth.model.kinds import KINDS
from state.queue import QUEUES
from state.store import Store, milliseconds


def tick(store: Store, sweep_interval: float, broker_key: str) -> None:
    store.run(
        "tick",
        kinds=list(KINDS),
        queues={queue.name: milliseconds(queue.patience) for queue in QUEUES},
        sweep_ms=milliseconds(sweep_interval),
        broker=broker_key,
    )
