"""Connections to Redis. A command is never resent: an error means that its outcome is unknown."""

import math
import time
from typing import Any

from redis import ConnectionError, ConnectionPool, ReadOnlyError, Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.connection import Connection, SSLConnection, parse_url
from redis.retry import Retry

from berth.errors import UserError
from berth.sentinel_url import read_sentinel_url
from berth.settings import masked
from state.epochs import StaleEpoch, Superseded, identify, opening_command
from state.sentinels import Sentinels, following

LEDGER_ERRORS = (RedisError, StaleEpoch, Superseded)
"""The ledger is away, full or replaced. Work that meets one is dropped, and redone when its lease ends."""

_OLDEST_SERVER = (6, 2)
_SERVER_TRUSTED_SECONDS = 0.25  # far less than it takes to notice a dead primary and promote its replica
_BLIND = "so Berth could not tell a failover that lost part of the ledger"


class UnfitRedis(UserError):
    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause}; {cure}")
        self.cause = cause
        self.cure = cure


def connect(url: str, prefix: str) -> Redis:
    """A client that keeps checking that its server is the one that the epoch began on."""
    options = connection_options(url)
    return _client(options | {"connection_class": _checking_epoch(options["connection_class"], prefix)})


def plain_client(url: str) -> Redis:
    return _client(connection_options(url))


def check(url: str) -> tuple[str, str]:
    """The version and eviction policy of a Redis that Berth can use. Raises `UnfitRedis` for any other."""
    server = f"Redis at {masked(url)}"
    try:
        with plain_client(url) as redis:
            about = _info(redis, server)
    except (RedisError, ValueError) as error:
        raise UnfitRedis(f"cannot use {server}: {_cause(error)}", "start it or fix BERTH_REDIS_URL") from None
    version, policy = str(about.get("redis_version")), str(about.get("maxmemory_policy", "unknown"))
    if about.get("cluster_enabled"):
        raise UnfitRedis(
            f"{server} is in cluster mode, which Berth does not support",
            "use one with a single shard and cluster mode off",
        )
    if "sentinel_masters" in about:
        raise UnfitRedis(f"{server} is a Sentinel", "name it in a redis+sentinel:// URL")
    if "run_id" not in about:
        raise UnfitRedis(f"{server} has no run_id in its INFO, {_BLIND}", "use one that has")
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_SERVER:
        raise UnfitRedis(f"{server} is version {version}", "upgrade it to 6.2 or later")
    if about.get("maxmemory") and policy.startswith("allkeys-"):
        raise UnfitRedis(
            f"{server} would evict parts of the ledger when full", "set its maxmemory-policy to noeviction"
        )
    return version, policy


def _info(redis: Redis, server: str) -> dict[str, Any]:
    redis.ping()  # so that a refusal of the login or the database is not taken for one of INFO
    try:
        return redis.info()
    except ResponseError as error:
        cause = f"{server} refuses INFO ({_cause(error)}), {_BLIND}"
        raise UnfitRedis(cause, "allow Berth's user that command") from None


def _cause(error: Exception) -> str:
    return masked(str(error)).rstrip(". ")


def connection_options(url: str) -> dict[str, Any]:
    """What a pool needs to reach the Redis that the URL names. The ledger and the broker both use it."""
    watched = read_sentinel_url(url)
    options: dict[str, Any] = parse_url(watched.plain if watched else url)  # type: ignore[no-untyped-call]
    base = options.get("connection_class", Connection)
    if watched:
        tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
        base = following(Sentinels(watched, tls | {"ssl": True} if base is SSLConnection else {}), base)
    return options | {"connection_class": _leaving_replicas(base)}


def _leaving_replicas(base: type[Connection]) -> type[Connection]:
    """Connections that end when their server is demoted, since its name may lead elsewhere by now."""

    class Writing(base):  # type: ignore[valid-type,misc]
        def read_response(self, *arguments: Any, **options: Any) -> Any:
            try:
                return super().read_response(*arguments, **options)
            except ResponseError as error:
                if not isinstance(error, ReadOnlyError) and "READONLY" not in str(error):
                    raise
                self.disconnect()
                raise ConnectionError("this Redis is a replica, and Berth needs the primary") from None

    return Writing


def _checking_epoch(base: type[Connection], prefix: str) -> type[Connection]:
    """Connections that end the epoch when they find another server behind them.

    Checking only on connecting is not enough: a managed Redis's proxy keeps connections through a failover.
    """

    class Checking(base):  # type: ignore[valid-type,misc]
        def on_connect_check_health(self, check_health: bool = True) -> None:
            self._check_at = math.inf  # not amid the handshake
            super().on_connect_check_health(check_health)
            self._meet_server()

        def check_health(self) -> None:
            """redis-py calls this before it sends a command or a pipeline."""
            if (now := time.monotonic()) <= self._check_at:
                return
            try:
                if self._run_id in self._ask("INFO server"):
                    self._check_at = now + _SERVER_TRUSTED_SECONDS
                else:
                    self._meet_server()
            except RedisError:
                self.disconnect()
                raise

        def _meet_server(self) -> None:
            asked_at, server = time.monotonic(), identify(self._ask)
            self._ask(*opening_command(prefix, server))
            self._run_id, self._check_at = server.run_id, asked_at + _SERVER_TRUSTED_SECONDS

        def _ask(self, *command: object) -> Any:
            self.send_command(*command, check_health=False)
            return self.read_response()

    return Checking


def _client(options: dict[str, Any]) -> Redis:
    usual: dict[str, Any] = {"decode_responses": True, "socket_timeout": 10, "socket_connect_timeout": 3}
    return Redis.from_pool(ConnectionPool(**usual | options, retry=Retry(NoBackoff(), 0)))
