"""Keeps Berth off the pods of `default-scheduler` while kube-scheduler may be placing them.

No clocks are compared: the Lease has lapsed once this process has seen it unchanged for its duration.
Each look precedes a renewal of Berth's own Leases, so a Berth that has stopped looking soon stops writing.
"""

import logging
import time
from collections.abc import Callable

from berth.kube.api import Api, ApiError
from berth.kube.kube_scheduler import TITLE, Leadership, read_leadership
from state import standing_back
from state.store import Store

log = logging.getLogger(__name__)

HANDOVER_SECONDS = 5
"""A standby kube-scheduler tries for the Lease at least every 4.4 s, and comes before Berth."""


class Guard:
    """It outlives epochs, so that a rebuild need not wait the Lease out again."""

    def __init__(self, api: Api, clock: Callable[[], float] = time.monotonic) -> None:
        self._api = api
        self._clock = clock
        self._last: Leadership | None = None
        self._since = 0.0
        self._said: str | None = None

    def look(self, store: Store) -> None:
        asked_at = store.now()
        version, obstacle = self._read()
        if not standing_back.record(store, asked_at, version, obstacle):
            obstacle = ""
        elif not obstacle:
            return  # another watcher has seen more
        if obstacle != self._said:
            self._said = obstacle
            if obstacle:
                log.warning("default-scheduler: %s", obstacle)
            else:
                log.info("default-scheduler: Berth places its pods, since nobody renews %s", TITLE)

    def _read(self) -> tuple[str, str]:
        """The Lease's version, and why Berth must stand back, if it must."""
        asked_at = self._clock()
        try:
            lease = read_leadership(self._api)
        except ApiError as error:
            return "unread", f"Berth stands back, since it cannot read {TITLE}: {error}"
        if lease and lease != self._last:
            self._last, self._since = lease, self._clock()
        # Deleting a Lease does not stop its holder, so one that is gone counts as it was last seen.
        if (last := self._last) is None:
            return "absent", ""
        if asked_at - self._since > (last.duration if last.holder else 0) + HANDOVER_SECONDS:
            return last.version, ""
        if not last.holder:
            return last.version, f"Berth stands back for a moment, since a standby may yet take {TITLE}"
        return last.version, (
            f"Berth stands back, since kube-scheduler ({last.holder[:100]}) holds {TITLE}. "
            "It takes over when that lapses"
        )
