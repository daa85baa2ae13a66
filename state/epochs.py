"""Epochs. A Redis that was emptied, restarted or replaced may have lost holds, so it starts a new ledger."""

import secrets

from redis import Redis

from state.scripts import read

SCHEMA = 3
"""Raise it with any change to the keys, the scripts' records or the slim models."""


class StaleEpoch(Exception):
    """The epoch has ended: drop everything learnt in it."""


class Superseded(Exception):
    """A newer Berth keeps this ledger."""


def opening_command(prefix: str, ending: str = "") -> tuple[str | int, ...]:
    return "EVAL", read("open_epoch"), 0, prefix, secrets.token_hex(6), SCHEMA, ending


def open_epoch(redis: Redis, prefix: str, ending: str = "") -> str:
    """The live epoch, which is a new one if `ending` was live."""
    epoch, schema = redis.execute_command(*opening_command(prefix, ending))  # type: ignore[no-untyped-call]
    if schema > SCHEMA:
        raise Superseded(f"the ledger has schema {schema} and this Berth has {SCHEMA}: upgrade this replica")
    return str(epoch)


def delete_retired(redis: Redis, prefix: str) -> None:
    begun = set(map(str, redis.smembers(f"{prefix}:epochs")))  # first, so that no later epoch is among them
    for epoch in begun - {redis.hget(f"{prefix}:epoch", "id")}:
        cursor = None
        while cursor != 0:
            cursor, keys = redis.scan(cursor or 0, match=f"{prefix}:{epoch}:*", count=2000)
            if keys:
                redis.unlink(*keys)
        redis.srem(f"{prefix}:epochs", epoch)
