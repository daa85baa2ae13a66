"""Keeps connections on the primary that the Sentinels name.

redis-py asks them only when it connects, so it stays with a replaced primary for as long as that answers.
Here a connection in use leaves it within a second, and so the old epoch stops renewing its Lease.
"""

import time
from collections.abc import Mapping
from typing import Any

from redis import ConnectionError, Redis, RedisError
from redis.backoff import NoBackoff
from redis.connection import Connection
from redis.retry import Retry

from berth.sentinel_url import Address, SentinelUrl

_TRUSTED_SECONDS = 1.0
_ANSWER_SECONDS = 0.5
_SHUNNED_SECONDS = 10.0  # so that a silent Sentinel holds up few commands


class Sentinels:
    def __init__(self, url: SentinelUrl, tls: Mapping[str, Any]) -> None:
        self._name = url.name
        options: dict[str, Any] = {
            "decode_responses": True,
            "retry": Retry(NoBackoff(), 0),
            "socket_timeout": _ANSWER_SECONDS,
            "socket_connect_timeout": _ANSWER_SECONDS,
        }
        options |= url.login | dict(tls)
        self._clients = {address: Redis(*address, **options) for address in url.sentinels}
        self._shunned_until = dict.fromkeys(url.sentinels, 0.0)
        self._primary: Address | None = None
        self._trusted_until = 0.0

    def primary(self) -> Address:
        """While no Sentinel answers, it is the one that they named last."""
        if not self._primary or time.monotonic() > self._trusted_until:
            self._trusted_until = time.monotonic() + _TRUSTED_SECONDS  # other threads need not ask too
            self._primary = self._ask_all()
            self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
        return self._primary

    def _ask_all(self) -> Address:
        """The newest answer counts, since a Sentinel that was cut off with the old primary still names it."""
        due = [each for each, until in self._shunned_until.items() if until <= time.monotonic()]
        answers, causes = [], []
        for sentinel in due if due and self._primary else self._clients:
            try:
                answers.append(self._ask(self._clients[sentinel]))
            except RedisError as error:
                self._shunned_until[sentinel] = time.monotonic() + _SHUNNED_SECONDS
                causes.append(f"{sentinel[0]}:{sentinel[1]}: {str(error).rstrip('.')}")
        if answers:
            return max(answers)[1]
        if self._primary:
            return self._primary
        raise ConnectionError(f"no Sentinel names a primary for {self._name!r} ({'; '.join(causes)})")

    def _ask(self, sentinel: Any) -> tuple[int, Address]:
        # The first reply's own address lags behind a failover, until every replica has followed.
        failovers = sentinel.sentinel_master(self._name, return_responses=True)["config-epoch"]
        host, port = sentinel.sentinel_get_master_addr_by_name(self._name, return_responses=True)
        return int(failovers), (host, int(port))


def following(sentinels: Sentinels, base: type[Connection]) -> type[Connection]:
    """A class of connections that go to the primary, and fail once it has been replaced."""

    class Following(base):  # type: ignore[valid-type,misc]
        def _connect(self) -> Any:
            self.host, self.port = sentinels.primary()
            return super()._connect()

        def send_packed_command(self, command: Any, check_health: bool = True) -> None:
            if self.is_connected and (self.host, self.port) != sentinels.primary():
                self.disconnect()
                raise ConnectionError("the Sentinels have named another primary")
            super().send_packed_command(command, check_health)

    return Following
