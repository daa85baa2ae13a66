"""One epoch's keys and scripts. Each change to the ledger is a script, which refuses a stale epoch."""

import logging
import os
import secrets
import socket
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from redis import OutOfMemoryError, Redis, ResponseError
from redis.commands.core import Script

from state.epochs import StaleEpoch, delete_retired, open_epoch
from state.scripts import source

log = logging.getLogger(__name__)

# When Redis is full, the events that would free memory cannot get in either. So an epoch in which it stays
# full is ended, and the lists of the next bring only what still exists. Each such epoch gets twice as long.
_OVERFLOW_MS = {"gap_ms": 4000, "first_ms": 5000, "longest_ms": 60_000, "memory_ms": 600_000}
_FULL = "Redis is full (maxmemory)"

Ring = Callable[[str], None]
"""Tells some worker that there is work behind a bell: a queue's name, or `ingest:<kind>`."""

REPLICA = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
"""Set on import, so the roles that one `berth up` forks share it."""


class Store:
    def __init__(self, redis: Redis, prefix: str, ring: Ring = lambda bell: None, epoch: str = "") -> None:
        """It starts an epoch where there is none, unless it is given one to read."""
        self.redis = redis
        self.prefix = prefix
        self.epoch = epoch or open_epoch(redis, prefix)
        self.only_reads = bool(epoch)
        self.ring = ring
        self._scripts: dict[str, Script] = {}

    def key(self, name: str) -> str:
        return f"{self.prefix}:{self.epoch}:{name}"

    def is_live(self) -> bool:
        return self.redis.hget(f"{self.prefix}:epoch", "id") == self.epoch

    def run(self, script: str, attachment: bytes = b"", /, **fields: object) -> dict[str, Any]:
        """Runs `lua/<script>.lua` and rings the bells that it names. An empty list may come back as `{}`.

        The attachment is for bulk that the script only stores, and so need not decode.
        """
        if script not in self._scripts:
            self._scripts[script] = self.redis.register_script(source(script))
        arguments = self.prefix, self.epoch, orjson.dumps(present(**fields)), attachment
        try:
            text = self._scripts[script](args=arguments)
        except ResponseError as error:
            if "STALE_EPOCH" in str(error):
                raise StaleEpoch(f"epoch {self.epoch} has ended") from None
            if "command not allowed when used memory" in str(error) and script != "overflow":
                self._overflow()
                raise OutOfMemoryError(_FULL) from None
            raise
        result: dict[str, Any] = orjson.loads(text)
        for bell in result.pop("bells"):
            self.ring(bell)
        return result

    def now(self) -> float:
        """Redis's time, which all replicas go by."""
        seconds, microseconds = self.redis.time()
        return seconds + microseconds / 1e6

    def count(self, counts: Mapping[str, int]) -> None:
        self.run("note", counts=counts, troubles={})

    def report(self, subject: str, trouble: str) -> None:
        """Says what is wrong with a watch or a Lease, for `/readyz` and `berth status`. Empty clears it."""
        self.run("note", counts={}, troubles={subject: trouble})

    def end_epoch(self) -> None:
        open_epoch(self.redis, self.prefix, ending=self.epoch)

    def shortage(self) -> str:
        """Says that Redis is full, or that the ledger is being rebuilt because it was. Otherwise empty."""
        keys = self.key("full"), self.key("gate"), f"{self.prefix}:overflows"
        is_full, is_built, was_full = map(self.redis.exists, keys)
        if is_full:
            return f"{_FULL}; give it more memory, or delete what fills it"
        return (
            "Redis was full (maxmemory), so the ledger is being rebuilt" if was_full and not is_built else ""
        )

    def _overflow(self) -> None:
        verdict = self.run("overflow", **_OVERFLOW_MS)
        if verdict["is_new"]:
            log.error("%s: nothing is placed until it has room", _FULL)
        if verdict["give_up"]:
            log.error("Redis stays full, so the ledger is dropped, to be rebuilt from the API server")
            self.end_epoch()
            delete_retired(self.redis, self.prefix)


def present(**fields: object) -> dict[str, object]:
    """The fields that are not None, since JSON's null is true in Lua."""
    return {name: value for name, value in fields.items() if value is not None}


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
