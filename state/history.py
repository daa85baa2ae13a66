"""What Berth decided. It outlives objects and epochs. Unlike the ledger, it cannot be rebuilt."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import cast

import orjson
from redis import RedisError

from berth.model.base import timestamp
from berth.model.history import Entry, Ref, Topic
from berth.settings import masked
from state.scripts import read
from state.store import Store

log = logging.getLogger(__name__)

MOST_ENTRIES = 50_000
MOST_BYTES = 16 * 2**20
_AT_ONCE = 500
_SCRIPT = read("remember")

_Page = list[tuple[str, float]]


def record(store: Store, entries: Sequence[Entry], *, replace: bool = False) -> None:
    """Skips those that are known, unless they are to `replace`. No work fails for the history's sake."""
    # A microsecond apart, so that entries of one moment keep their order.
    fields = [(each.id, each.at + number / 1e6, each.encode()) for number, each in enumerate(entries)]
    terms = store.prefix, MOST_ENTRIES, MOST_BYTES, "replace" if replace else ""
    try:
        for start in range(0, len(fields), _AT_ONCE):
            listed = (field for each in fields[start : start + _AT_ONCE] for field in each)
            store.redis.register_script(_SCRIPT)(args=[*terms, *listed])
    except RedisError as error:
        log.warning("the history will lack an entry: %s", masked(str(error)))


def read_history(
    store: Store,
    *,
    about: Ref | None = None,
    namespace: str = "",
    topics: Collection[Topic] = (),
    text: str = "",
    since: float = 0,
    until: float = math.inf,
    limit: int | None = 100,
) -> list[Entry]:
    """The newest first. `about` and `namespace` also find the entries in which an object is only related."""
    # Most entries are passed over by their text alone, which costs far less than decoding them.
    names = [orjson.dumps(each).decode() for each in (about and about.name, namespace) if each]
    phrase = orjson.dumps(text).decode()[1:-1].casefold()

    def may_match(stored: str) -> bool:
        return (
            all(each in stored for each in names)
            and (not topics or any(f'"topic":"{each}"' in stored for each in topics))
            and (not phrase or phrase in stored.casefold())
        )

    def matches(entry: Entry) -> bool:
        said = (entry.reason, entry.message, *(each.name for each in (entry.object, *entry.related)))
        return (
            (not about or entry.concerns(about.kind, about.namespace, about.name))
            and entry.concerns(namespace=namespace)
            and any(text.casefold() in each.casefold() for each in said)
        )

    likely = filter(may_match, _newest_first(store, since, until))
    return list(islice(filter(matches, map(Entry.decode, likely)), limit))


def reach(store: Store) -> str:
    """Says how far back the history goes, and how it can be lost."""
    oldest = store.redis.zrange(f"{store.prefix}:history", 0, 0, withscores=True)
    start = f"goes back to {timestamp(float(oldest[0][1]))}" if oldest else "is empty"
    bounds = f"the newest {MOST_ENTRIES:,} entries or {MOST_BYTES >> 20} MiB"
    return f"The history {start}. It keeps {bounds}, and is lost when Redis loses its data."


def _newest_first(store: Store, since: float, until: float) -> Iterator[str]:
    """In pages, so that Redis is never held for long. An entry added meanwhile makes them overlap."""
    redis, times, seen = store.redis, f"{store.prefix}:history", set[str]()
    start = redis.zcount(times, f"({until}", "+inf") if until < math.inf else 0
    while page := cast(_Page, redis.zrevrange(times, start, start + _AT_ONCE - 1, withscores=True)):
        ids = [id for id, at in page if since <= at <= until and id not in seen]
        seen.update(ids)
        if ids:
            yield from map(str, filter(None, redis.hmget(f"{store.prefix}:history-entries", ids)))
        if page[-1][1] < since:
            return
        start += _AT_ONCE
