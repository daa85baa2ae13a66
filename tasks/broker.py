"""Celery's way to Redis. It connects as the ledger does, and is back within a second of an outage's end."""

import logging
import secrets
import time
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

from celery.worker import consumer, state
from kombu.transport import TRANSPORT_ALIASES, redis

from berth.sentinel_url import read_sentinel_url
from berth.settings import masked
from state.connection import connection_options
from tasks.watchdog import watchdog

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_GATHER_SECONDS = 1.0
_REPLY_LIFETIME_MS = 60_000
# Celery shows its transport options to Flower, so they carry only a key to these, which hold passwords.
_CONNECTIONS: dict[str, dict[str, Any]] = {}


def broker_settings(url: str, prefix: str) -> dict[str, Any]:
    key = secrets.token_hex(4)
    options = _CONNECTIONS[key] = connection_options(url)
    tls = {"ssl_cert_reqs": "required"} | {name: options[name] for name in options if name.startswith("ssl_")}
    return {
        "broker_url": _celery_url(url, options),
        "broker_use_ssl": url.startswith("rediss://") and tls,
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

    @cached_property
    def subclient(self) -> Any:
        """kombu reads broadcasts with no timeout, so a socket that only seemed readable would hang it."""
        client = super().subclient
        client.parse_response = partial(client.parse_response, block=False)
        return client

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        options = dict(_CONNECTIONS[self.connection.client.transport_options["connection"]])
        self.connection_class = self.connection_class_ssl = options.pop("connection_class")
        return {**super()._connparams(asynchronous), **options}

    # Redis broadcasts without a binding table, where a killed worker's or Flower's row would stay for good.
    def _queue_bind(self, exchange: str, routing_key: str, pattern: str, queue: str) -> None:
        if self.typeof(exchange).type == "fanout":
            self._fanout_queues[queue] = exchange, routing_key.replace("#", "*")
        else:
            super()._queue_bind(exchange, routing_key, pattern, queue)

    def _refresh_bindings(self, queues: list[str]) -> None:
        super()._refresh_bindings([queue for queue in queues if queue not in self._fanout_queues])

    def _put(self, queue: str, message: dict[str, Any], **options: Any) -> None:
        super()._put(queue, message, **options)
        if queue.endswith(".pidbox"):  # a reply, whose asker may be dead
            with self.conn_or_acquire() as client:
                client.pexpire(queue, _REPLY_LIFETIME_MS)


class Transport(redis.Transport):  # type: ignore[misc]
    Channel = Channel

    def establish_connection(self) -> Any:
        watchdog.reassure()  # Celery also retries inside its event loop, and waiting for Redis is no hang
        return super().establish_connection()


# Under kombu's own names, since Flower tells the kind of broker by them.
TRANSPORT_ALIASES.update(redis=f"{__name__}:Transport", rediss=f"{__name__}:Transport")


class Consumer(consumer.Consumer):  # type: ignore[misc]
    """Celery's own waits up to 30 s between attempts to connect, and not at all between other failures."""

    _flush_at = 0.0

    def on_send_event_buffered(self) -> None:
        """Task events go to Flower together. One message each would cost more than most tasks do."""
        if (now := time.monotonic()) >= self._flush_at:
            self._flush_at = now + _GATHER_SECONDS
            self.hub.call_later(_GATHER_SECONDS, self._flush_events)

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


def _celery_url(url: str, options: dict[str, Any]) -> str:
    """For show and for Flower's Broker page. The password is where Celery knows to mask it."""
    if watched := read_sentinel_url(url):  # `Channel` asks the Sentinels
        return f"redis://{_address(*watched.sentinels[0])}"
    user, password = (quote(options.get(part, ""), safe="") for part in ("username", "password"))
    login, database = f"{user}:{password}@" if password else "", options.get("db", 0)
    if "path" in options:
        return f"redis+socket://{login}{options['path']}?virtual_host={database}"
    return (
        f"redis://{login}{_address(options.get('host', 'localhost'), options.get('port', 6379))}/{database}"
    )


def _address(host: str, port: int) -> str:
    return f"{f'[{host}]' if ':' in host else host}:{port}"
