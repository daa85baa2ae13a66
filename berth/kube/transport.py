"""Kept-alive connections to the API server, on an event loop in a private thread.

The fence is asked once a connection is in hand, so no wait lies between its answer and the write.
"""

import asyncio
import dataclasses
import logging
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlencode

import aiohttp
import greenback
import uvloop
from yarl import URL

from berth.errors import UserError
from berth.kube.credentials import load_credentials
from berth.kube.exchange import HEADERS, Exchange, reply_of
from berth.kube.long_writes import ANSWER_MARGIN
from berth.kube.messages import NO_ANSWER, Call, Reply
from berth.kube.proxies import Connector
from berth.kube.relay import Relay
from berth.waiting import wait_for

log = logging.getLogger(__name__)
T = TypeVar("T")

NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError)
_RENEWAL_PAUSE = 1.0
_READ_BUFFER = 1 << 20


class Transport:
    _exchange: Exchange

    def __init__(self, kubeconfig: str | None, context: str | None, fence: Callable[[], bool] | None) -> None:
        self._kubeconfig = kubeconfig
        self._fence = fence or (lambda: True)
        self.credentials = load_credentials(kubeconfig, context)
        self._closing = threading.Lock()
        self._loop = uvloop.new_event_loop()
        self._relay = Relay(self._loop)
        self._thread = threading.Thread(target=self._loop.run_forever, name="kube-api", daemon=True)
        self._thread.start()
        self.run(self._start())

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the loop and wait for it. Raises `CancelledError` if `close` comes before its end."""
        if greenback.has_portal():
            answer = self._relay.begin(work)
            try:
                return greenback.await_(answer)
            except asyncio.CancelledError:
                self._relay.abandon(answer)
                raise
        future = self.begin(work)
        try:
            return wait_for(future)
        finally:
            future.cancel()  # an interrupted caller wants nothing more sent

    def begin(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._closing:
            if not self._loop.is_closed() and self._thread.is_alive():
                return asyncio.run_coroutine_threadsafe(work, self._loop)
        work.close()
        raise CancelledError if self._loop.is_closed() else RuntimeError("this Api is from before a fork")

    def close(self) -> None:
        with self._closing:
            if self._thread.is_alive():
                asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()

    async def open(self, call: Call, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        """Send a GET, and return when the headers of the answer are in."""
        credentials = self.credentials
        response = await self._session.get(
            URL(credentials.host + _target(call), encoded=True),
            headers=credentials.headers,
            timeout=timeout,
            allow_redirects=False,
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.route.http,
        )
        if response.status == 401:
            self._rejected.set()
        return response

    async def write(self, call: Call, seconds: float) -> Reply:
        """Send `call` once, if the fence allows. The server gets so many seconds."""
        if self._exchange.credentials is not self.credentials:
            self._exchange = Exchange(self._connector, self.credentials)
        target = _target(call)
        target += f"{'&' if '?' in target else '?'}timeout={seconds:g}s"
        async with asyncio.timeout(seconds + ANSWER_MARGIN):
            reply = await self._exchange.write(
                call, target, lambda: self._fence() and time.monotonic() < call.expires
            )
        if reply.status == 401:
            self._rejected.set()
        return reply

    async def _start(self) -> None:
        self._connector = Connector(lambda: self.credentials.route, limit=0, keepalive_timeout=45)
        self._exchange = Exchange(self._connector, self.credentials)
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=HEADERS,
            read_bufsize=_READ_BUFFER,
        )
        # aiohttp would hide a watch's dropped connections by sending again, and has no public switch.
        self._session._retry_connection = False
        self._rejected: asyncio.Event = asyncio.Event()
        # The loop keeps only a weak reference to a task.
        self._renewal = asyncio.create_task(self._keep_credentials_fresh())

    async def _stop(self) -> None:
        # The loop would report a connection that is cut during its TLS handshake as a fatal error.
        self._loop.set_exception_handler(lambda _, context: log.debug("closing: %s", context["message"]))
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._session.close()
        await self._loop.shutdown_default_executor()

    async def _keep_credentials_fresh(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._rejected.wait(), self.credentials.good_for)
            self._rejected.clear()
            try:
                await asyncio.to_thread(self._renew_credentials)
            except UserError as error:
                log.warning("keeping the old credentials: %s", error)
            await asyncio.sleep(_RENEWAL_PAUSE)

    def _renew_credentials(self) -> None:
        old = self.credentials
        new = load_credentials(self._kubeconfig, old.context)
        if new.host != old.host:
            raise UserError(
                f"the kubeconfig now names {new.host}, not {old.host}; restart Berth to move there"
            )
        # Connections are pooled by TLS context, so an equal one must stay the same object.
        self.credentials = (
            dataclasses.replace(new, tls=old.tls) if new.tls_material == old.tls_material else new
        )


def _target(call: Call) -> str:
    return (
        f"{call.path}{'&' if '?' in call.path else '?'}{urlencode(call.params)}" if call.params else call.path
    )


async def read_reply(response: aiohttp.ClientResponse) -> Reply:
    return reply_of(response.status, response.headers, await response.read())


def no_answer(error: BaseException) -> Reply:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # its text would show the proxy's password
        return Reply(NO_ANSWER, f"the proxy answered {error.status} {error.message}".encode())
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return Reply(NO_ANSWER, f"cannot connect to the proxy {error.host}: {error.os_error}".encode())
    if isinstance(error, aiohttp.ClientConnectorError):
        return Reply(NO_ANSWER, f"cannot connect: {error.os_error}".encode())
    return Reply(NO_ANSWER, (str(error) or "no answer in time").encode())
