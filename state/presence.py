"""Which processes run in which role. It is only shown: no decision rests on it."""

import threading
from contextlib import suppress

from redis import RedisError

from berth.model.base import SlimModel
from berth.settings import Settings
from state.connection import plain_client
from state.store import REPLICA, Store

_RENEWAL_SECONDS = 3
_LIFETIME_SECONDS = 10
_WITHDRAWAL_SECONDS = 0.5


class Process(SlimModel):
    role: str
    replica: str
    lanes: dict[str, int] = {}
    """How many child processes a worker has in each."""


class Presence:
    def __init__(self, settings: Settings, role: str, lanes: dict[str, int] | None = None) -> None:
        self._redis = plain_client(settings.redis_url or "")
        self._key = f"{settings.key_prefix}:processes"
        self._member = Process(role=role, replica=REPLICA, lanes=lanes or {}).encode()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="presence", daemon=True)

    def start(self, **_: object) -> None:
        """It has a thread of its own, so that a Redis that is away holds up neither work nor the exit."""
        self._thread.start()

    def withdraw(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_WITHDRAWAL_SECONDS)

    def _keep(self) -> None:
        while not self._stopping.is_set():
            with suppress(RedisError):
                now = self._redis.time()[0]
                self._redis.zremrangebyscore(self._key, "-inf", now)
                self._redis.zadd(self._key, {self._member: now + _LIFETIME_SECONDS})
            self._stopping.wait(_RENEWAL_SECONDS)
        with suppress(RedisError):
            self._redis.zrem(self._key, self._member)


def read_processes(store: Store) -> list[Process]:
    members = store.redis.zrangebyscore(f"{store.prefix}:processes", store.now(), "+inf")
    return sorted((Process.decode(str(each)) for each in members), key=lambda each: (each.role, each.replica))
