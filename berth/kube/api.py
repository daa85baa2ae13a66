"""A synchronous, thread-safe client for the API server.

A write is sent once, and again only after a 429, which says that it was not carried out. Each carries a
server-side timeout and passes the fence first. HTTP and network failures come back as a `Reply`.
One namespace has at most `NAMESPACE_SHARE` writes in flight.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Self
from weakref import WeakValueDictionary

import aiohttp

from berth.kube.long_writes import ANSWER_MARGIN, LongWrites
from berth.kube.messages import (
    APPLY_PATCH,
    FENCED,
    MERGE_PATCH,
    STRATEGIC_PATCH,
    ApiError,
    Call,
    Json,
    Reply,
)
from berth.kube.transport import NETWORK_ERRORS, Transport, no_answer, read_reply
from berth.model.resource import Resource
from berth.settings import Settings

__all__ = [
    "APPLY_PATCH",
    "FENCED",
    "MERGE_PATCH",
    "STRATEGIC_PATCH",
    "Api",
    "ApiError",
    "Call",
    "Json",
    "Reply",
]

WRITE_RESULTS = ("ok", "conflict", "refused", "throttled", "unknown", "fenced")

NAMESPACE_SHARE = 64

_DROPPED = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError)


class Api:
    """Make one in each process, after any fork. `concurrency` bounds each `send_all`."""

    def __init__(
        self,
        kubeconfig: str | None,
        context: str | None = None,
        *,
        write_timeout: float = 5,
        concurrency: int = 32,
        fence: Callable[[], bool] | None = None,
        long_writes: LongWrites | None = None,
    ) -> None:
        self.transport = Transport(kubeconfig, context, fence)
        self._concurrency = concurrency
        self._counts = Counter[str]()
        self._counting = threading.Lock()
        self._write_timeout = write_timeout
        self._timeout = aiohttp.ClientTimeout(total=write_timeout + ANSWER_MARGIN)
        self._long_writes = long_writes
        self._shares = WeakValueDictionary[str, asyncio.Semaphore]()

    @classmethod
    def of(
        cls,
        settings: Settings,
        fence: Callable[[], bool] | None = None,
        long_writes: LongWrites | None = None,
    ) -> Self:
        """The client for a role. In shadow mode its fence never opens, so it can send nothing but reads."""
        fence = (lambda: False) if settings.shadow else fence
        return cls(
            settings.kubeconfig,
            settings.context,
            write_timeout=settings.write_timeout,
            fence=fence,
            long_writes=long_writes,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def host(self) -> str:
        return self.transport.credentials.host

    def close(self) -> None:
        self.transport.close()

    def take_counts(self) -> dict[str, int]:
        """How the writes since the last call went."""
        with self._counting:
            counts, self._counts = self._counts, Counter()
        return dict(counts)

    def send(self, call: Call) -> Reply:
        return self.transport.run(self._send(call, self._timeout, self._throttle_deadline()))

    def begin_read(self, path: str, params: Mapping[str, str], wait: float) -> Future[Reply]:
        """Starts a large GET, which has `wait` seconds to answer. Cancel it if it is no longer wanted."""
        timeout = aiohttp.ClientTimeout(total=wait, connect=self._timeout.total)
        call = Call("GET", path, params=params)
        return self.transport.begin(self._send(call, timeout, self._throttle_deadline()))

    def send_all(self, calls: Sequence[Call]) -> list[Reply]:
        """Send concurrently, starting in the order given. The replies are in that order too."""
        if len(calls) == 1:
            return [self.send(calls[0])]
        return self.transport.run(self._send_all(calls)) if calls else []

    def get(self, path: str) -> Json | None:
        reply = self.send(Call("GET", path))
        return None if reply.status == 404 else reply.checked()

    def serves(self, resource: Resource) -> bool:
        """Whether the cluster has this kind. Raises `ApiError` unless the answer is clear."""
        group = self.get(resource.group_path)
        return group is not None and any(
            kind["name"] == resource.plural for kind in group.get("resources") or ()
        )

    async def _send_all(self, calls: Sequence[Call]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        waiting = iter(enumerate(calls))
        deadline = self._throttle_deadline()

        async def sender() -> None:
            for index, call in waiting:
                replies[index] = await self._send(call, self._timeout, deadline)

        await asyncio.gather(*(sender() for _ in range(min(self._concurrency, len(calls)))))
        return [replies[index] for index in range(len(calls))]

    def _throttle_deadline(self) -> float:
        """Until when a 429 is waited out. After that the caller gets it, and keeps its own leases."""
        return time.monotonic() + self._write_timeout

    async def _send(self, call: Call, timeout: aiohttp.ClientTimeout, deadline: float) -> Reply:
        while True:
            if call.method == "GET":
                reply = await self._read(call, timeout)
            else:
                reply = await self._write(call)
                with self._counting:
                    self._counts[f"writes_{_result(reply)}"] += 1
                    self._counts["apply_fallbacks"] += call.content_type == APPLY_PATCH
            # Without Retry-After a 429 is a refusal, such as an eviction that a disruption budget forbids.
            if reply.status != 429 or reply.retry_after is None:
                return reply
            pause = max(reply.retry_after, 0.1)
            if time.monotonic() + pause > deadline:
                return reply
            await asyncio.sleep(pause)

    async def _write(self, call: Call) -> Reply:
        async with self._share_of(call):
            if self._long_writes:
                return await self._long_writes.send(call, self._write_within)
            return await self._write_within(call, self._write_timeout)

    def _share_of(self, call: Call) -> asyncio.Semaphore:
        namespace = call.path.partition("/namespaces/")[2].partition("/")[0]
        return self._shares.setdefault(namespace, asyncio.Semaphore(NAMESPACE_SHARE))

    async def _write_within(self, call: Call, seconds: float) -> Reply:
        try:
            return _trusted(call, await self.transport.write(call, seconds))
        except NETWORK_ERRORS as error:
            return no_answer(error)

    async def _read(self, call: Call, timeout: aiohttp.ClientTimeout, may_repeat: bool = True) -> Reply:
        try:
            return _trusted(call, await read_reply(await self.transport.open(call, timeout)))
        except NETWORK_ERRORS as error:
            if may_repeat and isinstance(error, _DROPPED):  # a kept-alive connection may have just closed
                return await self._read(call, timeout, may_repeat=False)
            return no_answer(error)


def _trusted(call: Call, reply: Reply) -> Reply:
    if reply.status == 404 and call.path.startswith("/api/") and not _is_status(reply):
        return no_answer(ConnectionError(f"a 404 that is not from the API server: {reply.message}"))
    return reply


def _is_status(reply: Reply) -> bool:
    """The core group's errors always are. A gateway that has lost its route knows nothing of what exists."""
    try:
        return reply.json().get("kind") == "Status"
    except ApiError:
        return False


def _result(reply: Reply) -> str:
    """An object that has changed, or is gone, is a conflict: those are part of normal work."""
    named = {404: "conflict", 409: "conflict", 429: "throttled", FENCED: "fenced"}
    return "ok" if reply.ok else named.get(reply.status) or ("unknown" if reply.unknown else "refused")
