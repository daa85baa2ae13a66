"""Keeps the Kubernetes Leases that make one epoch the only writer for its scheduler names.

No clocks are compared. A Lease counts as expired once this process has itself seen it unchanged for its
duration plus the time that a write may take to land, while its holder stops writing well before that.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from berth.kube.api import Api, ApiError
from berth.kube.leases import Lease, lease_names, read_lease, write_lease
from berth.kube.long_writes import LONG_TIMEOUT
from berth.settings import Settings
from state.fence import EXTRA_SECONDS, WRITABLE_SHARE, Fence, admit, leave, margin_seconds
from state.store import Store

log = logging.getLogger(__name__)

_VERSIONS_OF_A_LIVE_HOLDER = 3  # an epoch that has ended may have had one last renewal on its way


def doubt_seconds(settings: Settings) -> float:
    """For how long a write may still land after it passed the fence."""
    return settings.write_timeout + margin_seconds(settings)


class ObservedLeases:
    """When this process first saw each Lease as it now is. It outlives epochs, to shorten the next's wait."""

    def __init__(self) -> None:
        self._first_seen: dict[str, tuple[Lease, float]] = {}

    def unchanged_for(self, lease: Lease) -> float:
        """Notes the Lease, and gives the seconds since its version was first noted."""
        last = self._last(lease)
        if last is None or last.version != lease.version:
            self._first_seen[lease.name] = lease, time.monotonic()
        return time.monotonic() - self._first_seen[lease.name][1]

    def went_back(self, lease: Lease) -> bool:
        """Whether it is older than when last noted, as after etcd is restored from a backup."""
        version = (self._last(lease) or lease).version
        return version.isdecimal() and lease.version.isdecimal() and int(lease.version) < int(version)

    def with_last_holder(self, lease: Lease) -> Lease:
        """Deleting a Lease does not stop its holder, so one that is gone is held as it was last noted."""
        last = self._last(lease)
        return last._replace(version="", uid="") if last and not lease.version else lease

    def _last(self, lease: Lease) -> Lease | None:
        return self._first_seen[lease.name][0] if lease.name in self._first_seen else None


class _Unavailable(Exception):
    """Says what keeps this epoch from a Lease."""


class LeaseHolder:
    def __init__(self, settings: Settings, api: Api, store: Store, observed: ObservedLeases) -> None:
        self._settings = settings
        self._api = api
        self._store = store
        self._fence = Fence(store, settings.write_timeout)
        self._names = () if settings.shadow else lease_names(settings.scheduler_names)
        self._observed = observed
        self._trouble = ""
        self._versions: dict[str, set[str]] = {}

    def keep(self) -> None:
        """Renews or takes the Leases, unless another replica has just done so."""
        duration = self._settings.lease_duration
        state = self._fence.refresh()
        trouble = ""
        if state.remaining < duration * (WRITABLE_SHARE - 0.2) or state.announced > state.covered:
            try:
                leases = self._hold_all(state.leases)
                admit(self._store, state.now + duration * WRITABLE_SHARE, leases, state.announced)
            except _Unavailable as obstacle:
                trouble = str(obstacle)
            except ApiError as error:
                if error.status == 409:  # another replica got there first, or the Lease has just been deleted
                    return
                trouble = f"the Lease in {self._settings.lease_namespace}: {error}"
        if trouble != self._trouble:
            if trouble:
                log.warning("waiting for %s", trouble)
            self._store.report("lease", trouble)
            self._trouble = trouble

    def observe(self) -> None:
        """For while Redis is away: if it comes back empty, the next epoch has already waited that long."""
        with suppress(ApiError):
            for name in self._names:
                lease = read_lease(self._api, self._settings.lease_namespace, name)
                if lease.version and not self._observed.went_back(lease):
                    self._observed.unchanged_for(lease)

    def release(self) -> None:
        """Lets the next epoch start at once, if this was the last replica."""
        # Read first: if a replica that starts meanwhile renews one, its release must conflict.
        leases = [read_lease(self._api, self._settings.lease_namespace, name) for name in self._names]
        if leave(self._store, doubt_seconds(self._settings)):
            for lease in leases:
                if lease.epoch == self._store.epoch:
                    write_lease(self._api, lease._replace(held=False))

    def _duration(self) -> int:
        """Ask after reading the Lease: a replica that extends it later then makes our write conflict."""
        extra = max(LONG_TIMEOUT - self._settings.write_timeout, 0)
        return self._settings.lease_duration + (extra if self._fence.refresh().long_writes else 0)

    def _hold_all(self, first_held: Sequence[str]) -> list[str]:
        """Their UIDs. It tries each one, so that they are waited out together and not one after another."""
        uids, obstacles = [], []
        for name in self._names:
            try:
                uids.append(self._hold(name, first_held).uid)
            except _Unavailable as obstacle:
                obstacles.append(obstacle)
        if obstacles:
            raise obstacles[0]
        return uids

    def _hold(self, name: str, first_held: Sequence[str]) -> Lease:
        """The Lease, now ours."""
        settings, epoch, observed = self._settings, self._store.epoch, self._observed
        lease = observed.with_last_holder(read_lease(self._api, settings.lease_namespace, name))
        title = f"the Lease {lease.namespace}/{name}"
        ours = lease._replace(epoch=epoch, held=True, duration=self._duration())
        went_back = observed.went_back(lease)
        expired = observed.unchanged_for(lease) > lease.duration + settings.write_timeout + EXTRA_SECONDS
        if first_held and (lease.uid not in first_held or lease.epoch != epoch or went_back):
            # Another epoch may have written since we last did, or this is another cluster. Start over.
            if not lease.version:
                write_lease(self._api, ours)  # so that the next epoch waits for our writes in flight
            self._store.end_epoch()
            raise _Unavailable(f"{title}, which this epoch lost")
        if lease.epoch != epoch and lease.held and not expired:
            raise _Unavailable(f"{title}, which epoch {lease.epoch} holds: {self._about_holder(lease)}")
        written = write_lease(self._api, ours)
        observed.unchanged_for(written)
        return written

    def _about_holder(self, lease: Lease) -> str:
        versions = self._versions.setdefault(lease.name, set())
        if len(versions) < _VERSIONS_OF_A_LIVE_HOLDER:
            versions.add(lease.version)
        if len(versions) == _VERSIONS_OF_A_LIVE_HOLDER:
            return "it is being renewed, so a Berth on another Redis or key prefix serves this name"
        seconds = lease.duration + self._settings.write_timeout + EXTRA_SECONDS
        return f"that ledger's last writes may still land, so Berth waits {seconds:g} s from its last renewal"
