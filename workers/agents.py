"""The HTTP side of Neon's agent protocol. As with Neon's scheduler, any path will do, and errors are text."""

import asyncio
import logging
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from weakref import WeakValueDictionary

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CollectorRegistry, Counter, Histogram

from berth.model.agent import LONGEST_BODY, AgentCall, answer_text, read_call
from berth.model.quantity import Amounts
from berth.settings import masked
from berth.text import one_line
from state.connection import LEDGER_ERRORS
from tasks.runtime import Runtimes
from tasks.vms.agents import NeedsApi, Refused, permit_for

log = logging.getLogger(__name__)

BODY_SECONDS = 3.0
_ANSWER_SECONDS = 5.0  # well within the 10 that an agent waits, so that Berth itself makes no call late
_THREADS = 64
_THREADS_A_NAMESPACE = 16  # so that a slow webhook on one namespace's VMs leaves threads for the others
_LEDGER_THREADS = 4  # for calls that need only Redis, so that a slow API server holds up none of them


class Agents:
    def __init__(self, runtimes: Runtimes, registry: CollectorRegistry) -> None:
        self._runtimes = runtimes
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="agents")
        self._ledger_threads = ThreadPoolExecutor(_LEDGER_THREADS, thread_name_prefix="agents-ledger")
        self._shares = WeakValueDictionary[str, asyncio.Semaphore]()
        self._calls = Counter(
            "autoscaling_plugin_resource_requests", "Calls of VM agents.", ["code"], registry=registry
        )
        self._seconds = Histogram("berth_agent_call_seconds", "Time to answer a VM agent.", registry=registry)

    async def handle(self, request: web.Request) -> web.Response:
        started = time.monotonic()
        try:
            permit = await self._answer(await _read(request))
            response = web.Response(body=answer_text(permit).encode(), content_type="application/json")
        except Refused as refusal:
            if refusal.status == 500:
                log.warning("an agent got no permit: %s", refusal)
            response = web.Response(status=refusal.status, text=f"{one_line(str(refusal))}\n")
            if not request.content.at_eof():
                response.force_close()
        self._calls.labels(response.status).inc()
        self._seconds.observe(time.monotonic() - started)
        return response

    async def close(self, _: web.Application) -> None:
        for threads in (self._ledger_threads, self._threads):
            await asyncio.to_thread(threads.shutdown, cancel_futures=True)

    async def _answer(self, call: AgentCall) -> Amounts:
        permit = partial(self._permit, call, time.monotonic() + _ANSWER_SECONDS)
        try:
            return await asyncio.wrap_future(self._ledger_threads.submit(permit, ledger_only=True))
        except NeedsApi:
            async with self._shares.setdefault(call.namespace, asyncio.Semaphore(_THREADS_A_NAMESPACE)):
                return await asyncio.wrap_future(self._threads.submit(permit, ledger_only=False))

    def _permit(self, call: AgentCall, deadline: float, *, ledger_only: bool) -> Amounts:
        if self._runtimes.settings.shadow:
            raise Refused(503, "Berth is in shadow mode, and grants nothing")
        try:
            with self._runtimes.shared() as runtime:
                return permit_for(runtime, call, deadline, ledger_only=ledger_only)
        except LEDGER_ERRORS as error:
            raise Refused(503, f"Berth is not ready: {masked(str(error))}") from None
        except CancelledError:
            raise Refused(503, "Berth is not ready: its ledger is being rebuilt") from None


async def _read(request: web.Request) -> AgentCall:
    if request.method != "POST":
        raise Refused(400, "agents must use POST; GET serves /readyz, /healthz and /metrics")
    body = b""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while len(body) <= LONGEST_BODY and (part := await request.content.read(LONGEST_BODY + 1)):
                body += part
    except TimeoutError:
        raise Refused(408, f"the body did not arrive within {BODY_SECONDS:g} s") from None
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise Refused(400, "the body was cut off") from None
    if len(body) > LONGEST_BODY:
        raise Refused(400, f"the body is longer than {LONGEST_BODY} bytes")
    try:
        return read_call(body)
    except ValueError as error:
        raise Refused(400, str(error)) from None
