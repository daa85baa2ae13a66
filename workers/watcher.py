"""The watcher role: it proposes settings, keeps the Leases, follows the kinds that it leads, and ticks.

Any number may run. They outlast outages of either server, and start over when the epoch ends.
"""

import logging
import secrets
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from berth.kube.api import Api, ApiError
from berth.kube.kube_scheduler import is_guarded
from berth.model.kinds import KINDS, REQUESTS
from berth.settings import Settings, masked
from state import feeds
from state.bookings import advance_bookings
from state.connection import LEDGER_ERRORS, connect
from state.epochs import StaleEpoch, delete_retired
from state.ingest import apply_next
from state.ledger_settings import Proposal, in_force
from state.store import REPLICA, Ring, Store
from state.upkeep import tick
from tasks.app import broker_keys, doorbell, make_app
from workers.guard import Guard
from workers.leases import LeaseHolder, ObservedLeases, doubt_seconds
from workers.rebuilds import Rebuilds
from workers.reflector import Reflector

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25


def run(settings: Settings) -> None:
    stopping = threading.Event()
    # From another thread: the handler may interrupt this one while it holds the event's lock.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stopping.set).start())
    Watcher(settings, doorbell(make_app(settings))).run(stopping)


def propose(settings: Settings) -> None:
    """Call it before this replica's other roles start, so that none is ready on a ledger that is to end."""
    with suppress(*LEDGER_ERRORS), connect(settings.redis_url or "", settings.key_prefix) as redis:
        Proposal(settings, doubt_seconds(settings)).renew(Store(redis, settings.key_prefix))


def release(settings: Settings) -> None:
    """Call it once all of this replica's processes have ended."""
    with suppress(ApiError, *LEDGER_ERRORS), Api.of(settings) as api:
        store = Store(connect(settings.redis_url or "", settings.key_prefix), settings.key_prefix)
        LeaseHolder(in_force(store, settings), api, store, ObservedLeases()).release()


class Watcher:
    def __init__(self, settings: Settings, ring: Ring, *, ingests: bool = True) -> None:
        """Without `ingests`, even the smallest batch is left to the ingest lane."""
        self._ingests = ingests
        self._settings = settings
        self._ring = ring
        self._owner = f"{REPLICA}/{secrets.token_hex(2)}"
        self._api = Api.of(settings)
        self._redis = connect(settings.redis_url or "", settings.key_prefix)
        self._reflectors: dict[str, Reflector] = {}
        self._observed = ObservedLeases()
        self._rebuilds = Rebuilds()
        self._guard = Guard(self._api)
        self._proposal = Proposal(settings, doubt_seconds(settings))

    def run(self, stopping: threading.Event) -> None:
        # The Leases get a thread of their own, so that a slow API server cannot hold up the ticks.
        keeping = threading.Thread(target=self._repeat, args=(self._keeping, 2 * TICK_SECONDS, stopping))
        keeping.start()
        try:
            self._repeat(self._ticking, TICK_SECONDS, stopping)
        finally:
            stopping.set()
            reflectors = list(self._reflectors.values())
            self._follow(None, {})
            keeping.join()
            self._api.close()  # which ends their reads
            for reflector in reflectors:
                reflector.join()
            with suppress(*LEDGER_ERRORS):
                store = Store(self._redis, self._settings.key_prefix)
                feeds.lead(store, self._owner, lease=0)
                self._proposal.withdraw(store)
            self._redis.close()

    def _repeat(
        self, start: Callable[[Store], Callable[[], None]], pause: float, stopping: threading.Event
    ) -> None:
        """Repeats a step, which `start` makes anew for each epoch."""
        step, last_error = None, ""
        try:
            while not stopping.is_set():
                try:
                    step = step or start(self._join())
                    step()
                    last_error = ""
                except StaleEpoch:
                    step = None
                except LEDGER_ERRORS as error:
                    if str(error) != last_error:
                        log.warning("waiting for Redis: %s", masked(last_error := str(error)))
                stopping.wait(pause)
        finally:
            stopping.set()  # a watcher with half of its work undone must end, and be restarted

    def _join(self) -> Store:
        """The live epoch, once it has the newest settings."""
        while True:
            store = Store(self._redis, self._settings.key_prefix, self._ring)
            with suppress(StaleEpoch):
                if self._proposal.renew(store):
                    return store

    def _keeping(self, store: Store) -> Callable[[], None]:
        log.info("the ledger is in epoch %s", store.epoch)
        self._rebuilds.join(store)
        delete_retired(store.redis, store.prefix)
        settings = in_force(store, self._settings)
        holder = LeaseHolder(settings, self._api, store, self._observed)

        def step() -> None:
            try:
                if is_guarded(settings):
                    self._guard.look(store)
                holder.keep()
                self._rebuilds.look(store)
            except LEDGER_ERRORS:
                holder.observe()
                raise

        return step

    def _ticking(self, store: Store) -> Callable[[], None]:
        self._follow(None, {})
        ingest = partial(apply_next, store, in_force(store, self._settings)) if self._ingests else None

        def step() -> None:
            self._proposal.renew_if_due(store)
            leads = feeds.lead(store, self._owner, self._settings.lease_duration)
            self._follow(store, leads, ingest)
            tick(store, self._settings.sweep_interval, broker_keys(self._settings))
            if REQUESTS.name in leads:  # one replica only, so that the pace is the same with any number
                advance_bookings(store)

        return step

    def _follow(
        self, store: Store | None, leads: dict[str, feeds.Lead], ingest: feeds.Ingest | None = None
    ) -> None:
        """Has one live reflector for each of these leads, and no other."""
        for kind, reflector in list(self._reflectors.items()):
            if kind in leads and leads[kind].term == reflector.lead.term and reflector.is_alive():
                reflector.renew(leads[kind])
            else:
                self._reflectors.pop(kind).stop()
        for kind in leads.keys() - self._reflectors.keys():
            assert store
            self._reflectors[kind] = Reflector(self._api, store, KINDS[kind], leads[kind], ingest)
            self._reflectors[kind].start()
