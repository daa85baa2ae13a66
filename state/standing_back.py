"""Whether Berth stands back from `default-scheduler`. It does until a watcher has seen the Lease lapse."""

from berth.kube.kube_scheduler import is_guarded
from berth.scheduler_config import DEFAULT_SCHEDULER
from berth.settings import Settings
from state.queue import Park
from state.store import Store, milliseconds

PARK = Park("standing-back", frozenset(), 0)
"""It needs no cure: each `record` wakes this group while the name is served."""


def yielded_names(store: Store, settings: Settings) -> tuple[str, ...]:
    """The scheduler names whose pods Berth must now leave alone."""
    stands_back = is_guarded(settings) and not store.redis.hexists(store.key("marks"), "lapsed-lease")
    return (DEFAULT_SCHEDULER,) if stands_back else ()


def record(store: Store, asked_at: float, version: str, obstacle: str) -> bool:
    """Notes a look at the Lease, begun at Redis's `asked_at`. Gives whether Berth stands back."""
    fields = {"asked_at": milliseconds(asked_at), "version": version, "obstacle": obstacle}
    return bool(store.run("stand_back", group=PARK.group, **fields)["stands_back"])
