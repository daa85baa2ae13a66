"""Connections to Redis. A command is never resent: an error means that its outcome is unknown."""

from typing import Any

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from berth.errors import UserError
from berth.settings import masked
from state.epochs import StaleEpoch, Superseded, opening_command

LEDGER_ERRORS = (RedisError, StaleEpoch, Superseded)
"""The ledger is away, full or replaced. Work that meets one is dropped, and redone when its lease ends."""

_OLDEST_SERVER = (6, 2)


def connect(url: str, prefix: str) -> Redis:
    """A client that checks, on each new connection, that the server is the one that the epoch began on."""

    def check_epoch(connection: Any) -> None:
        connection.on_connect()
        connection.send_command(*opening_command(prefix))
        connection.read_response()

    return _client(url, redis_connect_func=check_epoch)


def check(url: str) -> None:
    """Raises `UserError` unless a Redis that Berth can use answers there."""
    try:
        with _client(url) as redis:
            version = str(redis.info("server")["redis_version"])
    except (RedisError, ValueError) as error:
        cause = masked(str(error)).rstrip(".")
        raise UserError(
            f"cannot use Redis at {masked(url)}: {cause}; start it or fix BERTH_REDIS_URL"
        ) from None
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_SERVER:
        raise UserError(f"Redis at {masked(url)} is version {version}; upgrade it to 6.2 or later")


def _client(url: str, **options: Any) -> Redis:
    return Redis.from_url(
        url,
        decode_responses=True,
        retry=Retry(NoBackoff(), 0),
        socket_timeout=10,
        socket_connect_timeout=3,
        **options,
    )
