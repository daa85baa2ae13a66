"""One epoch's keys and scripts. Every write to Redis is a script, and every script refuses a stale epoch."""

import os
import secrets
import socket
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from redis import Redis, ResponseError
from redis.commands.core import Script

from state.epochs import StaleEpoch, open_epoch
from state.scripts import source

Ring = Callable[[str], None]
"""Tells some worker that there is work behind a bell: a queue's name, or `ingest:<kind>`."""

REPLICA = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
"""Set on import, so the roles that one `berth up` forks share it."""


class Store:
    def __init__(self, redis: Redis, prefix: str, ring: Ring = lambda bell: None, epoch: str = "") -> None:
        """Unless it is given an `epoch`, it starts one where there is none."""
        self.redis = redis
        self.prefix = prefix
        self.epoch = epoch or open_epoch(redis, prefix)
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


def present(**fields: object) -> dict[str, object]:
    """The fields that are not None, since JSON's null is true in Lua."""
    return {name: value for name, value in fields.items() if value is not None}


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
