"""List a kind, then follow it.

Every change after the list's version arrives once and in order, or an error says why not. Only a small buffer
is read ahead of the caller, so a slow reader slows the server's sending.
"""

import asyncio
import time
from collections.abc import Iterator
from typing import NamedTuple, Self

import aiohttp
import msgspec
import orjson

from berth.kube.api import Api
from berth.kube.decoding import decode
from berth.kube.messages import NO_ANSWER, ApiError, Call, Json, Reply
from berth.kube.transport import NETWORK_ERRORS, no_answer, read_reply
from berth.model.resource import Resource
from berth.waiting import wait_for

PAGE_SIZE = 2000  # for each page, etcd counts all the keys that remain
_PAGE_WAIT = 65.0  # the server gives up on a list after 60 s
_RECONNECT_PAUSE = 0.25
_SETBACKS_TO_REPORT = 3


class Expired(ApiError):
    """The server cannot continue from this version: list again."""


class NotServed(ApiError):
    """The cluster has no such kind."""


class Page(NamedTuple):
    items: Iterator[Json]
    """Each is parsed when it is reached, which is quicker and far smaller than a whole page parsed."""
    version: str


class _Listed(msgspec.Struct):
    metadata: Json
    items: list[msgspec.Raw] | None = None


class Event(NamedTuple):
    type: str
    object: Json


def list_pages(
    api: Api, resource: Resource, field_selector: str = "", label_selector: str = "", namespace: str = ""
) -> Iterator[Page]:
    """One consistent, current snapshot of a kind, in at least one page. Each is fetched a page ahead."""
    path = resource.path(namespace)
    params = {"limit": str(PAGE_SIZE), **_selectors(field_selector, label_selector)}
    coming = api.begin_read(path, params, _PAGE_WAIT)
    try:
        while (reply := wait_for(coming)).ok:
            metadata, items = _opened(reply)
            if token := metadata.get("continue"):
                coming = api.begin_read(path, params | {"continue": token}, _PAGE_WAIT)
            yield Page(items, metadata["resourceVersion"])
            if not token:
                return
        raise _error(reply)
    finally:
        coming.cancel()


def list_objects(
    api: Api, resource: Resource, field_selector: str = "", label_selector: str = "", namespace: str = ""
) -> Iterator[Json]:
    """The objects of `list_pages`, for a caller that needs no version to watch from."""
    for page in list_pages(api, resource, field_selector, label_selector, namespace):
        yield from page.items


class Watch:
    """The changes after `version`, for one reading thread.

    The server ends each connection after `timeout_seconds`. One that is silent for `grace` longer is dead.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        version: str,
        field_selector: str = "",
        label_selector: str = "",
        *,
        timeout_seconds: int = 15,
        grace: float = 5,
    ) -> None:
        self.version = version
        self._transport = api.transport
        self._resource = resource
        self._grace = grace
        self._timeout_seconds = timeout_seconds
        self._params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(timeout_seconds),
            **_selectors(field_selector, label_selector),
        }
        self._response: aiohttp.ClientResponse | None = None
        self._receiving: asyncio.Task[bytes] | None = None
        self._partial_line = b""
        self._failure: ApiError | None = None
        self._setbacks = 0
        self._connect_at = 0.0
        self._ends_at = 0.0
        self.is_interrupted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transport.run(self._close())

    def interrupt(self) -> None:
        """From any thread. Makes `read` return at once, now and from now on."""
        self.is_interrupted = True
        self._transport.begin(self._close())

    def read(self, wait: float) -> list[Event]:
        """All that has arrived, waiting up to `wait` for the first. An error follows the events before it."""
        deadline = time.monotonic() + wait
        while self._failure is None:
            if self.is_interrupted:
                return []
            try:
                events = self._parse(self._transport.run(self._receive(deadline - time.monotonic())))
            except ApiError as error:
                self._failure = error
                break
            if events or (self._failure is None and time.monotonic() >= deadline):
                return events
        raise self._failure

    def _parse(self, lines: bytes) -> list[Event]:
        events = []
        for line in filter(None, lines.split(b"\n")):
            try:
                message = decode(line)
                event = Event(message["type"], message["object"])
                if event.type == "ERROR":
                    retry_after = (event.object.get("details") or {}).get("retryAfterSeconds")
                    self._failure = _error(
                        Reply(event.object["code"], orjson.dumps(event.object), retry_after)
                    )
                    break
                self.version = event.object["metadata"]["resourceVersion"]
            except (ValueError, KeyError, TypeError):
                # Skipping it would lose a change, and resuming would meet it again.
                self._failure = Expired(
                    NO_ANSWER, f"the watch of {self._resource.plural} sent an unreadable line"
                )
                break
            events.append(event)
        return events

    async def _receive(self, wait: float) -> bytes:
        # The task outlives a short wait, so that polling never abandons a connection half made.
        if self.is_interrupted:
            return b""
        receiving = self._receiving = self._receiving or asyncio.create_task(self._next_lines())
        await asyncio.wait([receiving], timeout=max(wait, 0.001))
        if not receiving.done() or receiving.cancelled():
            return b""
        self._receiving = None
        return receiving.result()

    async def _next_lines(self) -> bytes:
        """The next whole lines, from a new connection if need be. All earlier lines have been parsed."""
        while True:
            try:
                response = self._response or await self._connect()
                async with asyncio.timeout(max(self._ends_at - time.monotonic(), 0) + self._grace):
                    chunk = await response.content.readany()
            except NETWORK_ERRORS as error:
                self._set_back(_error(no_answer(error)))
                continue
            except ApiError as error:
                if error.status != 429:
                    raise
                self._set_back(error)
                continue
            if not chunk:
                self._setbacks = 0
                self._disconnect()
            lines, _, self._partial_line = (self._partial_line + chunk).rpartition(b"\n")
            if lines:
                self._setbacks = 0
                return lines

    async def _connect(self) -> aiohttp.ClientResponse:
        await asyncio.sleep(self._connect_at - time.monotonic())
        self._connect_at = time.monotonic() + _RECONNECT_PAUSE
        params = {**self._params, "resourceVersion": self.version}
        async with asyncio.timeout(self._grace):
            response = await self._transport.open(
                Call("GET", self._resource.path(), params=params), aiohttp.ClientTimeout()
            )
            if response.status != 200:
                raise _error(await read_reply(response))
        self._response = response
        self._ends_at = time.monotonic() + self._timeout_seconds
        return response

    def _set_back(self, error: ApiError) -> None:
        """Try again soon, unless this keeps happening: the caller must learn that it is falling behind."""
        self._disconnect()
        self._setbacks += 1
        if self._setbacks >= _SETBACKS_TO_REPORT:
            raise error
        if error.retry_after:
            self._connect_at = time.monotonic() + error.retry_after

    def _disconnect(self) -> None:
        if self._response:
            self._response.close()
        self._response = None
        self._partial_line = b""

    async def _close(self) -> None:
        if self._receiving:
            self._receiving.cancel()
            await asyncio.gather(self._receiving, return_exceptions=True)
        self._disconnect()


def _opened(reply: Reply) -> tuple[Json, Iterator[Json]]:
    """A page's metadata and items."""
    try:
        page = msgspec.json.decode(reply.body, type=_Listed)
    except (ValueError, RecursionError):
        whole = reply.json()
        return whole["metadata"], iter(whole.get("items") or ())
    return page.metadata, (decode(memoryview(item)) for item in page.items or ())


def _selectors(field_selector: str, label_selector: str) -> dict[str, str]:
    given = {"fieldSelector": field_selector, "labelSelector": label_selector}
    return {name: selector for name, selector in given.items() if selector}


def _error(reply: Reply) -> ApiError:
    if reply.status == 410 or "too large resource version" in reply.message.lower():
        return Expired(reply.status, reply.message)
    if reply.status == 404:
        return NotServed(reply.status, reply.message)
    return ApiError(reply.status, reply.message, reply.retry_after)
