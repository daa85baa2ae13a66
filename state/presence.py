"""Which processes run in which role. It is only shown: no decision rests on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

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

    def renew(self, **_: object) -> None:
        with suppress(RedisError):
            now, _fraction = self._redis.time()
            with self._redis.pipeline(transaction=False) as pipeline:
                pipeline.zremrangebyscore(self._key, "-inf", now)
                pipeline.zadd(self._key, {self._member: now + _LIFETIME_SECONDS})
                pipeline.execute()

    def withdraw(self) -> None:
        """From a thread, so that a Redis that is away does not hold up the exit."""
        thread = threading.Thread(target=self._remove, daemon=True)
        thread.start()
        thread.join(_WITHDRAWAL_SECONDS)

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Renews it from a thread, so it is not for a process that forks."""
        stopping = threading.Event()

        def keep() -> None:
            self.renew()
            while not stopping.wait(_RENEWAL_SECONDS):
                self.renew()

        threading.Thread(target=keep, name="presence", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()
            self.withdraw()

    def _remove(self) -> None:
        with suppress(RedisError):
            self._redis.zrem(self._key, self._member)


def read_processes(store: Store) -> list[Process]:
    members = store.redis.zrangebyscore(f"{store.prefix}:processes", store.now(), "+inf")
    return sorted((Process.decode(str(each)) for each in members), key=lambda each: (each.role, each.replica))
