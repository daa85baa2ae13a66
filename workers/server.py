"""The HTTP role: health and readiness."""

import asyncio

from aiohttp import web

from berth.settings import Settings, masked
from state.connection import LEDGER_ERRORS
from state.status import read_status
from tasks.app import doorbell, make_app
from tasks.runtime import Host

HOST = web.AppKey("host", Host)


def run(settings: Settings) -> None:
    app = make_server(Host(settings, doorbell(make_app(settings))))
    web.run_app(
        app,
        host=settings.http_address,
        port=settings.http_port,
        access_log=None,
        print=None,
        shutdown_timeout=5,
    )


def make_server(host: Host) -> web.Application:
    app = web.Application()
    app[HOST] = host
    app.router.add_get("/healthz", _healthz)
    app.router.add_get("/readyz", _readyz)
    return app


async def _healthz(request: web.Request) -> web.Response:
    """The process is alive. A restart would not bring back an absent server, so those are not asked."""
    return web.Response(text="ok\n")


async def _readyz(request: web.Request) -> web.Response:
    waiting_for = await asyncio.to_thread(_waiting_for, request.app[HOST])
    if waiting_for:
        return web.Response(status=503, text="".join(f"waiting for {each}\n" for each in waiting_for))
    return web.Response(text="ok\n")


def _waiting_for(host: Host) -> list[str]:
    try:
        return read_status(host.store()).waiting_for()
    except LEDGER_ERRORS as error:
        return [f"Redis: {masked(str(error))}"]
