"""Connections to Redis. A command is never resent: an error means that its outcome is unknown."""

from typing import Any

from redis import ConnectionError, ConnectionPool, ReadOnlyError, Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.connection import Connection, SSLConnection, parse_url
from redis.retry import Retry

from berth.errors import UserError
from berth.sentinel_url import read_sentinel_url
from berth.settings import masked
from state.epochs import StaleEpoch, Superseded, opening_command
from state.sentinels import Sentinels, following

LEDGER_ERRORS = (RedisError, StaleEpoch, Superseded)
"""The ledger is away, full or replaced. Work that meets one is dropped, and redone when its lease ends."""

_OLDEST_SERVER = (6, 2)


class UnfitRedis(UserError):
    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause}; {cure}")
        self.cause = cause
        self.cure = cure


def connect(url: str, prefix: str) -> Redis:
    """A client that checks, on each new connection, that the server is the one that the epoch began on."""

    def check_epoch(connection: Any) -> None:
        connection.on_connect()
        connection.send_command(*opening_command(prefix))
        connection.read_response()

    return plain_client(url, redis_connect_func=check_epoch)


def check(url: str) -> tuple[str, str]:
    """The version and eviction policy of a Redis that Berth can use. Raises `UnfitRedis` for any other."""
    server = f"Redis at {masked(url)}"
    try:
        with plain_client(url) as redis:
            version = str(redis.info("server")["redis_version"])
            memory = redis.info("memory")
    except (RedisError, ValueError) as error:
        cause = masked(str(error)).rstrip(".")
        raise UnfitRedis(f"cannot use {server}: {cause}", "start it or fix BERTH_REDIS_URL") from None
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_SERVER:
        raise UnfitRedis(f"{server} is version {version}", "upgrade it to 6.2 or later")
    policy = str(memory.get("maxmemory_policy", "unknown"))
    if memory.get("maxmemory") and policy.startswith("allkeys-"):
        raise UnfitRedis(
            f"{server} would evict parts of the ledger when full", "set its maxmemory-policy to noeviction"
        )
    return version, policy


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


def plain_client(url: str, **options: Any) -> Redis:
    usual: dict[str, Any] = {"decode_responses": True, "socket_timeout": 10, "socket_connect_timeout": 3}
    pool = ConnectionPool(**usual | options | connection_options(url), retry=Retry(NoBackoff(), 0))
    return Redis.from_pool(pool)
