"""Which proxy a connection takes, by the rules of Go's HTTP client and so of kubectl."""

import os
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, NamedTuple

import aiohttp
from aiohttp.client_proto import ResponseHandler
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy
from yarl import URL

from berth.errors import UserError

_SOCKS_PORT = 1080


class Route(NamedTuple):
    """With neither proxy, it is direct."""

    http: URL | None = None
    socks: URL | None = None


def route_through(proxy: str) -> Route:
    """Raises `ValueError`, whose text never has the proxy's password."""
    try:
        url = URL(proxy)
    except ValueError:
        url = URL()
    if not url.host:
        raise ValueError("is not an address such as http://proxy.example.com:3128")
    if url.scheme in ("socks5", "socks5h"):
        return Route(socks=url)
    if url.scheme in ("http", "https"):
        return Route(http=url)
    raise ValueError(f"is {url.scheme}://, and only http://, https:// and socks5:// proxies work")


def route_from_environment(target: str) -> Route:
    """Go reads the variable of the target's own scheme. It never reads ALL_PROXY."""
    url = URL(target)
    name, proxy = _variable(f"{url.scheme}_proxy")
    if not proxy or _is_exempt(url):
        return Route()
    try:
        return route_through(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError as error:
        raise UserError(f"{name} {error}; correct it, or add {url.host} to NO_PROXY") from None


def _variable(name: str) -> tuple[str, str]:
    name = name.upper() if os.environ.get(name.upper()) else name
    return name, os.environ.get(name, "").strip()


def _is_exempt(url: URL) -> bool:
    host = url.raw_host or ""
    if host == "localhost" or ((address := _address(host)) and address.is_loopback):
        return True
    entries = _variable("no_proxy")[1].lower().split(",")
    return any(_covers(entry.strip(), host, url.port) for entry in entries)


def _covers(entry: str, host: str, port: int | None) -> bool:
    """Whether one entry of NO_PROXY names this host."""
    if entry == "*":
        return True
    if not _address(entry) and "/" not in entry and ":" in entry:
        entry, _, its_port = entry.rpartition(":")
        if its_port not in ("", str(port)):
            return False
    if address := _address(host):
        with suppress(ValueError):
            return address in ip_network(entry.strip("[]"), strict=False)
        return False
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


class Connector(aiohttp.TCPConnector):
    """aiohttp's pool, which lacks only SOCKS. `route` is asked for each new connection."""

    def __init__(self, route: Callable[[], Route], **options: Any) -> None:
        super().__init__(**options)
        self._route = route

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        if not (socks := self._route().socks):
            return await super()._create_connection(req, traces, timeout)
        port, host = socks.port or _SOCKS_PORT, req.url.raw_host or ""
        proxy = Proxy(ProxyType.SOCKS5, socks.raw_host or "", port, socks.user, socks.password, rdns=True)
        try:
            tunnel = await proxy.connect(host, req.port or 0)
        except ProxyError as error:
            raise aiohttp.ClientConnectionError(f"the SOCKS proxy answered: {error}") from None
        tls = self._get_ssl_context(req)
        _, protocol = await self._loop.create_connection(
            self._factory,
            sock=tunnel,
            ssl=tls,
            server_hostname=(req.server_hostname or host) if tls else None,
        )
        return protocol
