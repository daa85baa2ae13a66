"""Gives a write more time once the API server has run out of time on it, as behind a slow webhook.

Writes usually get a short timeout, because a new epoch has to wait that long for the old one's. So a long
write is sent only while the Lease says that the next epoch must wait longer.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from berth.kube.messages import FENCED, Call, Reply

LONG_TIMEOUT = 35
"""Seconds. A webhook may take 30, and the API server gives up on any write after 34."""

ANSWER_MARGIN = 2.0
"""The client waits this much longer than the server's timeout."""

_COVER_SECONDS = 10  # from announcing a long write until it must have been sent
_POLL_SECONDS = 0.1
_MOST_REMEMBERED = 50_000

Send = Callable[[Call, float], Awaitable[Reply]]
"""Sends a write with a server-side timeout."""

_Key = tuple[str, str, str, bool]


class LeaseExtension(Protocol):
    def announce_long_write(self, lifetime: float) -> int | None: ...

    def covers(self, serial: int) -> bool: ...

    def end_long_write(self, serial: int) -> None: ...


class LongWrites:
    def __init__(self, lease: LeaseExtension, usual_timeout: float, margin: float) -> None:
        """`margin` is how much later than its timeout a write is assumed to land at most."""
        self._lease = lease
        self._usual_timeout = usual_timeout
        self._lifetime = _COVER_SECONDS + LONG_TIMEOUT + margin
        self._slow: dict[_Key, None] = {}
        """The writes that were slow last time, oldest first."""

    async def send(self, call: Call, send: Send) -> Reply:
        key = _key_of(call)
        if key in self._slow:
            return await self._send_long(key, call, send)
        started = time.monotonic()
        reply = await send(call, self._usual_timeout)
        # At its timeout the server answers with an error, or drops the connection. Mere silence is an outage.
        ran_out = reply.unknown and -0.1 < time.monotonic() - started - self._usual_timeout < ANSWER_MARGIN
        if ran_out and self._usual_timeout < LONG_TIMEOUT:
            self._slow[key] = None
            if len(self._slow) > _MOST_REMEMBERED:
                del self._slow[next(iter(self._slow))]
        return reply

    async def _send_long(self, key: _Key, call: Call, send: Send) -> Reply:
        # The ledger is asked on other threads: nothing may block this loop between the fence and a write.
        expires = min(call.expires, time.monotonic() + _COVER_SECONDS)
        serial = await asyncio.to_thread(self._lease.announce_long_write, self._lifetime)
        reply = Reply(FENCED, b"not sent: the Lease could not be extended for a slow write")
        if serial is None:
            return reply
        while time.monotonic() < expires:
            if await asyncio.to_thread(self._lease.covers, serial):
                started = time.monotonic()
                reply = await send(call._replace(expires=expires), LONG_TIMEOUT)
                # A quick refusal, such as a conflict, may have come before the webhook was asked.
                if reply.ok and time.monotonic() - started < self._usual_timeout / 2:
                    self._slow.pop(key, None)
                break
            await asyncio.sleep(_POLL_SECONDS)
        if not reply.unknown:
            await asyncio.to_thread(self._lease.end_long_write, serial)
        return reply


def _key_of(call: Call) -> _Key:
    """A dry run counts apart, since a webhook may skip its slow part for one."""
    body = call.body or {}
    return call.method, call.path, (body.get("metadata") or {}).get("name", ""), bool(body.get("dryRun"))
