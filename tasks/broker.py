"""Celery's way to Redis. It connects as the ledger does, and is back within a second of an outage's end."""

import logging
import secrets
import time
from typing import Any

from celery.worker import consumer, state
from kombu.transport import TRANSPORT_ALIASES, redis

from berth.sentinel_url import read_sentinel_url
from berth.settings import masked
from state.connection import connection_options

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
# Celery shows its transport options to Flower, so they carry only a key to these, which hold passwords.
_CONNECTIONS: dict[str, dict[str, Any]] = {}


def broker_settings(url: str, prefix: str) -> dict[str, Any]:
    key = secrets.token_hex(4)
    _CONNECTIONS[key] = connection_options(url)
    return {
        "broker_url": _celery_url(url),
        "broker_connection_retry_on_startup": True,
        "broker_channel_error_retry": True,  # a Redis that is full or read-only must not end the worker
        "worker_cancel_long_running_tasks_on_connection_loss": True,  # cancels none of ours; off, it warns
        "worker_consumer": f"{__name__}:Consumer",
        "broker_transport_options": {
            "connection": key,
            "global_keyprefix": prefix,
            "socket_timeout": 5,
            "socket_connect_timeout": 3,
            "socket_keepalive": True,
            "health_check_interval": 3,  # also how soon a silent Redis is given up
            "max_retries": 0,
            "ack_emulation": False,  # the ticker makes up for a lost message, at no cost for each
        },
    }


class Channel(redis.Channel):  # type: ignore[misc]
    do_restore = False  # with Redis away, kombu would dump the unanswered bells to a file

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        options = dict(_CONNECTIONS[self.connection.client.transport_options["connection"]])
        self.connection_class = self.connection_class_ssl = options.pop("connection_class")
        return {**super()._connparams(asynchronous), **options}


class Transport(redis.Transport):  # type: ignore[misc]
    Channel = Channel


# Under kombu's own names, since Flower tells the kind of broker by them.
TRANSPORT_ALIASES.update(redis=f"{__name__}:Transport", rediss=f"{__name__}:Transport")


class Consumer(consumer.Consumer):  # type: ignore[misc]
    """Celery's own waits up to 30 s between attempts to connect, and not at all between other failures."""

    def ensure_connected(self, conn: Any) -> Any:
        causes = set()

        def report(error: Exception, _: float) -> None:
            if str(error) not in causes:
                log.warning("waiting for Redis: %s", masked(str(error)))
            causes.add(str(error))

        def pause() -> None:
            state.maybe_shutdown()
            time.sleep(_RETRY_SECONDS)

        return conn.ensure_connection(
            report, None, interval_start=0, interval_step=0, interval_max=0, callback=pause
        )

    def on_close(self) -> None:
        super().on_close()
        if self.blueprint.state not in consumer.consumer.STOP_CONDITIONS:
            time.sleep(_RETRY_SECONDS)


def _celery_url(url: str) -> str:
    if watched := read_sentinel_url(url):  # only for show: `Channel` asks the Sentinels
        host, port = watched.sentinels[0]
        return f"redis://{f'[{host}]' if ':' in host else host}:{port}"
    if url.startswith("unix://"):
        return "redis+socket://" + url.removeprefix("unix://").replace("db=", "virtual_host=")
    if url.startswith("rediss://") and "ssl_cert_reqs" not in url:  # Celery's default is not to verify
        return url + ("&" if "?" in url else "?") + "ssl_cert_reqs=required"
    return url
