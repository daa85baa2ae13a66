"""One write and its answer, on a connection from aiohttp's pool and with aiohttp's parser.

`ClientSession` is not used, for two reasons. It sends a body from another task, so time could pass between
the fence and the write. And its redirects, cookies and middlewares take half of a small write's CPU.
"""

import asyncio
from collections.abc import Callable, Mapping

import aiohttp
import orjson
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from yarl import URL

from berth.kube.credentials import Credentials
from berth.kube.messages import FENCED, Call, Reply

HEADERS = {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": "berth"}
_NO_TIMEOUT = aiohttp.ClientTimeout()


class Exchange:
    """For one set of credentials. Make and use it on the transport's loop."""

    def __init__(self, connector: aiohttp.BaseConnector, credentials: Credentials) -> None:
        self.credentials = credentials
        self._connector = connector
        url = URL(credentials.host, encoded=True)
        self._route = aiohttp.ClientRequest(
            "GET",
            url,
            headers=[*HEADERS.items(), *credentials.headers],
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.route.http,
            loop=asyncio.get_running_loop(),
        )
        is_forwarded = credentials.route.http and url.scheme == "http"  # https goes through a tunnel
        self._prefix = credentials.host if is_forwarded else url.raw_path.rstrip("/")

    async def write(self, call: Call, target: str, may_send: Callable[[], bool]) -> Reply:
        """Sends it at most once. `may_send` is asked with the connection in hand, and no wait follows."""
        connection = await self._connector.connect(self._route, [], _NO_TIMEOUT)
        try:
            protocol, transport = connection.protocol, connection.transport
            if protocol is None or transport is None or transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            message = self._message(call, target)
            protocol.set_response_params(read_until_eof=True)
            if may_send():
                transport.write(message)
                reply = await _answer(protocol)
            else:
                reply = Reply(FENCED, b"not sent: this process may not write now")
            connection.release()
            return reply
        finally:
            connection.close()  # unless it was released, an answer may yet come on it

    def _message(self, call: Call, target: str) -> bytes:
        body = b"" if call.body is None else orjson.dumps(call.body)
        lines = [
            f"{call.method} {self._prefix}{target} HTTP/1.1",
            *map(": ".join, self._route.headers.items()),  # the connector adds a proxy's login
            f"Content-Type: {call.content_type}",
            f"Content-Length: {len(body)}",
        ]
        if not "".join(lines).isprintable():
            raise ValueError(f"the path or a header of {call.method} {call.path!r} has a control character")
        return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


async def _answer(protocol: ResponseHandler) -> Reply:
    try:
        head, payload = await protocol.read()
        while head.code < 200:  # an interim answer
            head, payload = await protocol.read()
        return reply_of(head.code, head.headers, await payload.read())
    except HttpProcessingError as error:
        raise aiohttp.ClientPayloadError(f"the answer is not HTTP: {error.message}") from None
    except aiohttp.EofStream:
        raise aiohttp.ServerDisconnectedError from None


def reply_of(status: int, headers: Mapping[str, str], body: bytes) -> Reply:
    retry_after = headers.get("Retry-After", "")
    return Reply(status, body, float(retry_after) if retry_after.isdecimal() else None)
