"""A way into the ledger for those who only ask. It starts no epoch and writes no key."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from redis.exceptions import ClusterDownError, MovedError

from berth.errors import UserError
from berth.settings import masked
from state.connection import LEDGER_ERRORS, check, plain_client
from state.epochs import SCHEMA
from state.queue import Queue
from state.store import Store


@contextmanager
def live_ledger(url: str, prefix: str) -> Iterator[Store | None]:
    """None if no Berth has used this Redis and prefix. Any failure of Redis becomes a `UserError`."""
    try:
        redis = plain_client(url)
    except ValueError as error:
        raise _unreadable(url, error) from None
    try:
        with redis:
            epoch, schema = redis.hmget(f"{prefix}:epoch", ["id", "schema"])
            if epoch and schema != str(SCHEMA):
                raise UserError(f"the ledger at {masked(url)} is another release's: ask with that release")
            yield Store(redis, prefix, epoch=str(epoch)) if epoch else None
    except LEDGER_ERRORS as error:
        if isinstance(error, ClusterDownError | MovedError):
            check(url)  # which names the cause
        raise _unreadable(url, error) from None


def timers(store: Store, queue: Queue, ids: Sequence[str]) -> dict[str, float]:
    """For those that rest on a timer, the seconds until it wakes them."""
    if not ids:
        return {}
    due = store.redis.zmscore(store.key(f"queue:{queue.name}:timers"), list(ids))
    now = store.now()
    return {id: max(at / 1000 - now, 0) for id, at in zip(ids, due, strict=True) if at is not None}


def _unreadable(url: str, error: Exception) -> UserError:
    return UserError(f"cannot read the ledger at {masked(url)}: {masked(str(error)).rstrip('.')}")
