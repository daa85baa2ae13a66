"""The HTTP role: health, readiness, metrics and VM agents."""

import asyncio
import signal

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from berth.settings import Settings, masked
from state.connection import LEDGER_ERRORS
from state.status import read_status
from tasks.app import doorbell, make_app
from tasks.runtime import Runtimes
from workers.agents import Agents
from workers.ledger_metrics import LedgerMetrics
from workers.neon_gauges import NeonGauges
from workers.preflight import listening_host
from workers.stranding_gauges import StrandingGauges

RUNTIMES = web.AppKey("runtimes", Runtimes)
REGISTRY = web.AppKey("registry", CollectorRegistry)


def run(settings: Settings) -> None:
    asyncio.run(_serve(make_server(Runtimes(settings, doorbell(make_app(settings)))), settings))


async def _serve(app: web.Application, settings: Settings) -> None:
    """In place of `web.run_app`, which drops the calls in progress if a second stop signal follows."""
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        await web.TCPSite(runner, listening_host(settings.http_address), settings.http_port).start()
        await stopping.wait()
    finally:
        await runner.cleanup()


def make_registry(runtimes: Runtimes) -> CollectorRegistry:
    """A collector that reads the ledger gives the same figures on every replica."""
    registry = CollectorRegistry()
    registry.register(NeonGauges(runtimes))
    registry.register(LedgerMetrics(runtimes))
    registry.register(StrandingGauges(runtimes))
    return registry


def make_server(runtimes: Runtimes) -> web.Application:
    app = web.Application()
    app[RUNTIMES] = runtimes
    app[REGISTRY] = make_registry(runtimes)
    agents = Agents(runtimes, app[REGISTRY])
    app.router.add_get("/healthz", _healthz)
    app.router.add_get("/readyz", _readyz)
    app.router.add_get("/metrics", _metrics)
    app.router.add_route("*", "/{path:.*}", agents.handle)
    app.on_cleanup.append(agents.close)
    return app


async def _healthz(request: web.Request) -> web.Response:
    """The process is alive. A restart would not bring back an absent server, so those are not asked."""
    return web.Response(text="ok\n")


async def _readyz(request: web.Request) -> web.Response:
    waiting_for = await asyncio.to_thread(_waiting_for, request.app[RUNTIMES])
    if waiting_for:
        return web.Response(status=503, text="".join(f"waiting for {each}\n" for each in waiting_for))
    return web.Response(text="ok\n")


async def _metrics(request: web.Request) -> web.Response:
    text = await asyncio.to_thread(generate_latest, request.app[REGISTRY])
    return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})


def _waiting_for(runtimes: Runtimes) -> list[str]:
    try:
        return read_status(runtimes.store()).waiting_for()
    except LEDGER_ERRORS as error:
        return [f"Redis: {masked(str(error))}"]
