"""Stands between Berth and the API server, and misbehaves on demand."""

import asyncio
import json
import ssl
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

from berth_cli.sandbox.process import LOOPBACK, free_port
from tests.chaos.harness.traps import REPLY, REQUEST

NO_ANSWER = 0
_PASSED_ON = ("Authorization", "Accept", "Accept-Encoding", "Content-Type", "Retry-After")


@dataclass
class Refusal:
    applies: Callable[[web.Request], bool]
    status: int
    message: str
    count: int = 0


@dataclass
class Delay:
    seconds: float
    count: int = 0


class _Watch(NamedTuple):
    request: web.Request
    response: web.StreamResponse


def name_of(request, body):
    """What traps know a write by."""
    path = request.path
    if request.method == "GET":
        return None
    if path.endswith("/binding"):
        return "member" if "/pods/gang-" in path else "Binding"
    if request.method == "DELETE" and "/pods/" in path:
        return "eviction"
    if "/configmaps/" in path:
        return "order"
    if "/provisioningrequests/" in path and b"berth/booking" in body:
        return "booking"
    if "/virtualmachines/" in path:
        return "permit"
    if ("/resourceclaims/" in path and path.endswith("/status")) or "/podschedulingcontexts" in path:
        return "allocation"
    return "volume" if "/persistentvolumes/" in path else None


class ApiProxy:
    def __init__(self, loop, traps, sandbox):
        self._loop = loop
        self._traps = traps
        self._sandbox = sandbox
        self._port = free_port()
        self._refusals = []
        self._delay = None
        self._watches = {}
        self._silenced = set()
        self.url = f"https://{LOOPBACK}:{self._port}"

    def __enter__(self):
        self._loop.run(self._start())
        return self

    def __exit__(self, *_):
        self.cut_watches()
        self._loop.run(self._upstream.close())
        self._loop.run(self._runner.cleanup())

    @contextmanager
    def refusing(self, applies, status, message="refused by the proxy"):
        refusal = Refusal(applies, status, message)
        self._refusals = [*self._refusals, refusal]
        try:
            yield refusal
        finally:
            self._refusals = [each for each in self._refusals if each is not refusal]

    @contextmanager
    def slow_webhook(self, seconds):
        """Each promise waits so long before it is stored, or fails once its own timeout is over."""
        self._delay = Delay(seconds)
        try:
            yield self._delay
        finally:
            self._delay = None

    def cut_watches(self, plural=""):
        return self._loop.call(
            lambda: len([_cut(watch.request) for watch in self._watching(plural).values()])
        )

    def silence_watches(self, plural):
        """They stay open, and carry nothing more. Gives how many there were, as do the others."""
        silenced = self._loop.call(lambda: set(self._watching(plural)))
        self._silenced |= silenced
        return len(silenced)

    def expire_watches(self, plural):
        async def expire():
            watches = self._watching(plural)
            line = json.dumps({"type": "ERROR", "object": _status(410, "too old resource version")}) + "\n"
            for key, watch in watches.items():
                self._silenced.add(key)
                with suppress(OSError):
                    await watch.response.write(line.encode())
            return len(watches)

        return self._loop.run(expire())

    def _watching(self, plural):
        return {
            key: watch
            for key, watch in self._watches.items()
            if watch.request.path.endswith(plural) and watch.request.transport and key not in self._silenced
        }

    async def _start(self):
        self._upstream = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._sandbox.client.tls),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=1 << 22,
        )
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self._sandbox.certificate, self._sandbox.key)
        self._runner = web.ServerRunner(web.Server(self._serve, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self._port, ssl_context=tls).start()

    async def _serve(self, request):
        with suppress(aiohttp.ClientError, OSError):
            if (response := self._refusal_of(request)) is None:
                response = await self._forward(request)
            if response is not None and response.status != NO_ANSWER:
                return response
        _cut(request)
        return web.Response()

    def _refusal_of(self, request):
        for refusal in self._refusals:
            if refusal.applies(request):
                refusal.count += 1
                headers = {"Retry-After": "1"} if refusal.status == 429 else {}
                body = _status(refusal.status, refusal.message)
                return web.json_response(body, status=refusal.status, headers=headers)
        return None

    async def _forward(self, request):
        """None if the sender is to get no answer."""
        if not request.transport:
            return None
        port = request.transport.get_extra_info("peername")[1]
        body = await request.read()
        name = name_of(request, body)
        if name and (delay := self._delay):
            delay.count += 1
            allowed = float(request.query["timeout"].removesuffix("s"))
            await asyncio.sleep(min(allowed, delay.seconds))
            if allowed <= delay.seconds:
                return web.json_response(
                    _status(504, "request did not complete within its timeout"), status=504
                )
        if not await self._traps.passes(REQUEST, name, port):
            return None
        url = URL(self._sandbox.url + request.raw_path, encoded=True)
        sent = body or None  # aiohttp would give an empty body a content type, which the server refuses
        async with self._upstream.request(request.method, url, data=sent, headers=_headers(request)) as reply:
            if "watch" in request.query and reply.status == 200:
                return await self._stream(request, reply)
            response = web.Response(status=reply.status, body=await reply.read(), headers=_headers(reply))
        return response if await self._traps.passes(REPLY, name, port) else None

    async def _stream(self, request, reply):
        response, key = web.StreamResponse(headers=_headers(reply)), object()
        await response.prepare(request)
        self._watches[key] = _Watch(request, response)
        try:
            async for line in reply.content:
                if key not in self._silenced:
                    await response.write(line)
            while key in self._silenced and request.transport:  # not even its end gets through
                await asyncio.sleep(0.2)
        finally:
            del self._watches[key]
            self._silenced.discard(key)
        return response


def _cut(request):
    if request.transport:
        request.transport.abort()


def _headers(message):
    return {name: message.headers[name] for name in _PASSED_ON if name in message.headers}


def _status(code, message):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message}
