"""The URL of a Redis that Sentinels watch over."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode

SCHEMES = ("redis+sentinel://", "rediss+sentinel://")
FORM = "redis+sentinel://[user:password@]host[:port],host[:port]/name[/db]"

_DEFAULT_PORT = 26379
_URL = re.compile(
    r"(?P<scheme>rediss?)\+sentinel://(?P<login>[^/?#]*@)?(?P<hosts>[^/?#]+)"
    r"/(?P<name>[^/?#]+)(?:/(?P<db>[0-9]*))?(?:\?(?P<query>[^#]*))?"
)
_HOST = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")
_SENTINEL_LOGIN = {"sentinel_username": "username", "sentinel_password": "password"}

Address = tuple[str, int]


class SentinelUrl(NamedTuple):
    sentinels: tuple[Address, ...]
    name: str
    """The name that the Sentinels know the primary by."""
    login: dict[str, str]
    """The Sentinels' own username and password, if they have any."""
    plain: str
    """The rest, as the URL of a single Redis with no host."""


def read_sentinel_url(url: str) -> SentinelUrl | None:
    """None for a URL of another scheme. Raises `ValueError` for one that is miswritten."""
    if not url.startswith(SCHEMES):
        return None
    if not (parts := _URL.fullmatch(url)):
        raise ValueError(f"write it as {FORM}")
    query = dict(parse_qsl(parts["query"] or ""))
    login = {field: query.pop(option) for option, field in _SENTINEL_LOGIN.items() if option in query}
    plain = f"{parts['scheme']}://{parts['login'] or ''}/{parts['db'] or 0}?{urlencode(query)}"
    return SentinelUrl(tuple(map(_address, parts["hosts"].split(","))), unquote(parts["name"]), login, plain)


def _address(text: str) -> Address:
    found = _HOST.fullmatch(text)
    if not found or not 0 < (port := int(found[3] or _DEFAULT_PORT)) < 65536:
        raise ValueError("name each Sentinel as host or host:port, with commas between")
    return found[1] or found[2], port
