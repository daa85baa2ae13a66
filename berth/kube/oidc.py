"""Logins by `auth-provider: oidc`.

An issuer may accept each refresh token only once, so a token is spent only if its successor can be saved, and
by one process at a time.
"""

import asyncio
import base64
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import orjson
import yaml

from berth.kube.kubeconfig_file import one_login_at_a_time, prepared_to_edit
from berth.kube.proxies import Connector, route_from_environment

Login = dict[str, str]
"""A provider's `config`."""

_MARGIN_SECONDS = 10  # kubectl's
_TIMEOUT = aiohttp.ClientTimeout(total=15)
_ID, _REFRESH = "id-token", "refresh-token"


def login_of(user: dict[str, Any]) -> Login | None:
    provider = user.get("auth-provider") or {}
    return (provider.get("config") or {}) if provider.get("name") == "oidc" else None


def id_token(login: Login, path: Path, user_name: str) -> tuple[str, float]:
    """A token that is valid, and for how many seconds it need not be renewed."""
    if _seconds_left(login) <= 0:
        # In a thread that is waited for, so that Ctrl-C cannot come between the issuer's answer and the file.
        with ThreadPoolExecutor(1) as thread:
            login = thread.submit(_renewed, path, user_name).result()
    return login[_ID], _seconds_left(login)


def _seconds_left(login: Login) -> float:
    with suppress(LookupError, TypeError, ValueError):
        claims = orjson.loads(base64.urlsafe_b64decode((login.get(_ID) or "").split(".")[1] + "=="))
        return float(claims["exp"]) - time.time() - _MARGIN_SECONDS
    return 0


def _renewed(path: Path, user_name: str) -> Login:
    with one_login_at_a_time(path):
        login = _logins(yaml.safe_load(path.read_bytes()))[user_name]
        if _seconds_left(login) > 0:  # another process has just renewed it
            return login
        for needed in ("idp-issuer-url", "client-id", _REFRESH):
            if not login.get(needed):
                raise ValueError(f"its OIDC login has expired, and has no {needed} to renew it with")
        try:
            with prepared_to_edit(path) as edit:
                tokens = asyncio.run(_ask_issuer(login))
                edit(partial(_with_tokens, login, tokens))
        except OSError as error:
            raise ValueError(
                f"its OIDC login has expired, and no new one can be saved ({error.strerror})"
            ) from None
    if _ID not in tokens:
        raise ValueError("its OIDC issuer gave no id_token, as the login may lack the scope openid")
    return login | tokens


def _logins(config: dict[str, Any]) -> dict[str, Login]:
    users = {each["name"]: each.get("user") or {} for each in config.get("users") or ()}
    return {name: login for name, user in users.items() if (login := login_of(user)) is not None}


def _with_tokens(spent: Login, tokens: Login, text: bytes) -> bytes:
    """Every user that had the spent token gets the new ones. If possible, no other text changes."""
    config = yaml.safe_load(text)
    for login in _logins(config).values():
        if login.get(_REFRESH) == spent[_REFRESH]:
            login.update(tokens)
    for name, token in tokens.items():
        if old := spent.get(name):
            text = text.replace(old.encode(), token.encode())
    with suppress(yaml.YAMLError):
        if yaml.safe_load(text) == config:
            return text
    return yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode()


async def _ask_issuer(login: Login) -> Login:
    """The new tokens, under the kubeconfig's names."""
    issuer = login["idp-issuer-url"].removesuffix("/")
    try:
        authority = base64.b64decode(login.get("idp-certificate-authority-data") or "").decode()
        tls = ssl.create_default_context(
            cafile=None if authority else login.get("idp-certificate-authority") or None,
            cadata=authority or None,
        )
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        status, answer = await _call(tls, "GET", f"{issuer}/.well-known/openid-configuration")
        if endpoint := answer.get("token_endpoint"):
            status, answer = await _spend(tls, endpoint, login)
    except aiohttp.ClientHttpProxyError as error:  # its text would show the proxy's password
        raise ValueError(f"the proxy for its OIDC issuer {issuer} answered {error.status}") from None
    except (aiohttp.ClientError, OSError) as error:
        cause = str(error) or "no answer in time"
        raise ValueError(f"its OIDC issuer {issuer} cannot be reached ({cause})") from None
    given = {_ID: answer.get("id_token"), _REFRESH: answer.get("refresh_token")}
    if tokens := {name: token for name, token in given.items() if token and isinstance(token, str)}:
        return tokens
    if status >= 500 or status == 429:
        raise ValueError(f"its OIDC issuer {issuer} is unavailable (status {status}), so try again later")
    said = answer.get("error") or f"status {status}, and no token"
    raise ValueError(f"its OIDC issuer {issuer} did not renew the login ({said}), so log in again")


async def _spend(tls: ssl.SSLContext, endpoint: str, login: Login) -> tuple[int, dict[str, Any]]:
    """An issuer takes the client's secret in a header or in the form. kubectl tries them in that order."""
    form = {"grant_type": "refresh_token", "refresh_token": login[_REFRESH]}
    client, secret = login["client-id"], login.get("client-secret") or ""
    basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    status, answer = await _call(
        tls, "POST", endpoint, data=form, headers={"Authorization": f"Basic {basic}"}
    )
    if status == 429 or not 400 <= status < 500:
        return status, answer
    form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
    return await _call(tls, "POST", endpoint, data=form)


async def _call(tls: ssl.SSLContext, method: str, url: str, **options: Any) -> tuple[int, dict[str, Any]]:
    route = route_from_environment(url)
    async with (
        aiohttp.ClientSession(connector=Connector(lambda: route), timeout=_TIMEOUT) as session,
        session.request(method, url, ssl=tls, proxy=route.http, **options) as response,
    ):
        with suppress(TypeError, ValueError):
            return response.status, dict(orjson.loads(await response.read()))
        return response.status, {}
