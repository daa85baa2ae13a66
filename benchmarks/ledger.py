"""A ledger on a real Redis with no API server: objects go straight onto the streams, and are ingested."""

import contextlib
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence

from berth.model.kinds import KINDS, Kind
from berth.settings import Settings
from berth_cli.sandbox.client import Manifest
from berth_cli.sandbox.redis_server import RedisServer
from state import feeds, fence
from state.connection import connect
from state.ingest import apply_next
from state.store import Store

_PAGE = 500
_LEASE_SECONDS = 3600


@contextlib.contextmanager
def filled_ledger(settings: Settings, objects: Mapping[Kind, Sequence[Manifest]]) -> Iterator[Store]:
    """A store whose gate is open, as after a first list of these objects."""
    with RedisServer() as server, connect(server.url, settings.key_prefix) as redis:
        store = Store(redis, settings.key_prefix)
        fence.admit(store, until=time.time() + _LEASE_SECONDS)
        for name, lead in feeds.lead(store, "benchmark", _LEASE_SECONDS).items():
            kind = KINDS[name]
            feed = feeds.Feed(store, kind, lead.term)
            feed.begin_list()
            listed = objects.get(kind, ())
            for start in range(0, len(listed), _PAGE):
                feed.append([_change(kind, manifest) for manifest in listed[start : start + _PAGE]])
                ingest(store, settings, kind)
            feed.append([], "1", ends_list=True)
            ingest(store, settings, kind)
        yield store


def ingest(store: Store, settings: Settings, kind: Kind) -> None:
    while apply_next(store, settings, kind) is not None:
        pass


def _change(kind: Kind, manifest: Manifest) -> feeds.Change:
    stamps = {"uid": str(uuid.uuid4()), "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    stored = manifest | {"metadata": manifest["metadata"] | stamps}
    return feeds.Change(kind.key(stored), kind.model.cut(stored).encode())
