"""Epochs. A Redis that was emptied, restarted or replaced may have lost holds, so it starts a new ledger."""

import re
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from redis import ConnectionError, Redis, ResponseError

from state.scripts import read

SCHEMA = 3
"""Raise it with any change to the keys, the scripts' records or the slim models."""

_CAUSES = {
    "empty": "Redis had no ledger: this is a first start, or Redis has lost its data",
    "emptied": "Redis has lost its data: it was emptied, or restarted with nothing saved",
    "deleted": "The key that names the epoch was deleted from Redis",
    "server": "Redis has restarted or failed over, and may have lost writes",
    "upgrade": "Berth was upgraded to a release with another ledger",
    "settings": "Settings that shape the ledger have changed",
    "full": "Redis was full (maxmemory)",
    "ended": "The last epoch lost its Lease",
}


class StaleEpoch(Exception):
    """The epoch has ended: drop everything learnt in it."""


class Superseded(Exception):
    """A newer Berth keeps this ledger."""


class Server(NamedTuple):
    """One run of one Redis as a primary. A restart or a failover changes it."""

    run_id: str
    promotion: str


Ask = Callable[..., Any]
"""Sends a command and gives its reply."""


def identify(ask: Ask) -> Server:
    # As one word each, redis-py leaves the replies as text. It would read some ids as numbers.
    about = dict(re.findall(r"^(\w+):(\w+)", ask("INFO server") + ask("INFO replication"), re.MULTILINE))
    if about.get("role") == "slave":
        raise ConnectionError("this Redis is a replica, and Berth needs the primary")
    if "run_id" not in about:
        raise ResponseError("its INFO has no run_id, by which Berth tells a failover")
    return Server(about["run_id"], about.get("master_replid2", ""))


def fresh_id() -> str:
    return secrets.token_hex(6)


def opening_command(prefix: str, server: Server, ending: str = "") -> tuple[str | int, ...]:
    return "EVAL", read("open_epoch"), 0, prefix, fresh_id(), SCHEMA, ending, *server


def open_epoch(redis: Redis, prefix: str, ending: str = "") -> str:
    """The live epoch, which is a new one if `ending` was live."""
    ask: Ask = redis.execute_command
    epoch, schema = ask(*opening_command(prefix, identify(ask), ending))
    if schema > SCHEMA:
        raise Superseded(f"the ledger has schema {schema} and this Berth has {SCHEMA}: upgrade this replica")
    return str(epoch)


def cause_of_epoch(redis: Redis, prefix: str, *, had_ledger: bool = False) -> str:
    """Why the live epoch began. Only a caller that `had_ledger` can tell lost data from a first start."""
    cause = str(redis.hget(f"{prefix}:epoch", "cause"))
    if cause == "empty" and had_ledger:
        cause = "emptied"
    elif cause == "ended" and redis.exists(f"{prefix}:overflows"):
        cause = "full"
    return _CAUSES.get(cause, "The last epoch has ended")


def delete_retired(redis: Redis, prefix: str) -> None:
    begun = set(map(str, redis.smembers(f"{prefix}:epochs")))  # first, so that no later epoch is among them
    for epoch in begun - {redis.hget(f"{prefix}:epoch", "id")}:
        cursor = None
        while cursor != 0:
            cursor, keys = redis.scan(cursor or 0, match=f"{prefix}:{epoch}:*", count=2000)
            if keys:
                redis.unlink(*keys)
        redis.srem(f"{prefix}:epochs", epoch)
