"""Checks made once at the start, so that a mistake is one line now and not a process that waits for ever."""

import errno
import socket

from berth.errors import UserError
from berth.kube.api import Api, Call
from berth.settings import Settings, masked


def check_api_server(settings: Settings) -> None:
    with Api.of(settings) as api:
        reply = api.send(Call("GET", "/api"))
        server = f"the API server at {masked(api.host)}"
    if reply.status == 0:
        raise UserError(
            f"{server} cannot be reached ({reply.message}): start it, or point KUBECONFIG at another"
        )
    if reply.status in (401, 403):
        raise UserError(f"{server} refused the credentials ({reply.message}): renew those in your kubeconfig")
    # A server that is overloaded or starting is the right one all the same, and Berth waits for it.
    if not (reply.ok or reply.unknown or reply.status == 429):
        raise UserError(
            f"{server} answered HTTP {reply.status} for /api: correct `server` in your kubeconfig"
        )


def listening_host(address: str) -> str:
    """Empty for `::`: asyncio and Tornado then listen on each IP family that the machine has."""
    return "" if address == "::" else address


def check_listener(address: str, port: int, setting: str) -> None:
    """`setting` is what the two variables' names start with, such as BERTH_HTTP."""
    host = listening_host(address) or "0.0.0.0"
    try:
        for family, _, _, _, where in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[:1]:
            socket.create_server(where, family=family).close()
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None)
        if number == errno.EADDRINUSE:
            raise UserError(f"port {port} on {address} is in use: free it, or set {setting}_PORT") from None
        if number == errno.EACCES:
            raise UserError(f"port {port} needs privileges: set {setting}_PORT to one above 1023") from None
        raise UserError(
            f"{setting}_ADDRESS={address} is not an address of this machine: use one such as 127.0.0.1"
        ) from None
