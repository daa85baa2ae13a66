"""Keeps the Kubernetes Leases that make one epoch the only writer for its scheduler names.

No clocks are compared. A Lease counts as expired once this process has itself seen it unchanged for its
duration plus the time that a write may take to land, while its holder stops writing well before that.
"""

import logging
import time

from berth.kube.api import Api, ApiError
from berth.kube.leases import Lease, lease_names, read_lease, write_lease
from berth.settings import Settings
from state.fence import Fence, admit, leave
from state.store import Store

log = logging.getLogger(__name__)

_WRITABLE_SHARE = 0.8  # of the Lease's duration; the rest, and the margin, is what a process may stall for
_MARGIN_SECONDS = 1.0


class Keeper:
    def __init__(self, settings: Settings, api: Api, store: Store) -> None:
        self._settings = settings
        self._api = api
        self._store = store
        self._fence = Fence(store, settings.write_timeout)
        self._names = () if settings.shadow else lease_names(settings.scheduler_names)
        self._first_seen: dict[str, tuple[str, float]] = {}
        self._trouble = ""

    def keep(self) -> None:
        """Renews or takes the Leases, unless another replica has just done so."""
        duration = self._settings.lease_duration
        standing = self._fence.refresh()
        trouble = ""
        if standing.remaining < duration * (_WRITABLE_SHARE - 0.2):
            try:
                trouble = next(
                    filter(None, (self._hold(name, standing.admitted) for name in self._names)), ""
                )
            except ApiError as error:
                if error.status == 409:  # another replica got there first
                    return
                trouble = f"the Lease in {self._settings.lease_namespace}: {error}"
            if not trouble:
                admit(self._store, standing.now + duration * _WRITABLE_SHARE)
        if trouble != self._trouble:
            if trouble:
                log.warning("waiting for %s", trouble)
            self._store.report("lease", trouble)
            self._trouble = trouble

    def release(self) -> None:
        """Lets the next epoch start at once, if this was the last replica."""
        if leave(self._store):
            for name in self._names:
                lease = read_lease(self._api, self._settings.lease_namespace, name)
                if lease.epoch == self._store.epoch:
                    write_lease(self._api, lease._replace(held=False))

    def _hold(self, name: str, admitted: bool) -> str:
        """Nothing if the Lease is now ours, or else what stands in the way."""
        lease = read_lease(self._api, self._settings.lease_namespace, name)
        title = f"the Lease {lease.namespace}/{name}"
        ours = lease._replace(epoch=self._store.epoch, held=True, duration=self._settings.lease_duration)
        if lease.epoch != self._store.epoch and admitted:
            # Another epoch may have written since we last did, or this is another cluster. Start over.
            if not lease.version:
                write_lease(self._api, ours)  # so that the next epoch waits for our writes in flight
            self._store.end_epoch()
            return f"{title}, which this epoch lost"
        if lease.epoch != self._store.epoch and lease.held and not self._has_expired(lease):
            return f"{title}, which epoch {lease.epoch} holds: an earlier ledger, or another installation"
        write_lease(self._api, ours)
        return ""

    def _has_expired(self, lease: Lease) -> bool:
        version, seen_at = self._first_seen.get(lease.name, ("", 0))
        if version != lease.version:
            self._first_seen[lease.name] = lease.version, time.monotonic()
            return False
        return time.monotonic() - seen_at > lease.duration + self._settings.write_timeout + _MARGIN_SECONDS
