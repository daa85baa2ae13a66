"""Where the API server is and how to prove who we are, found as kubectl finds it.

Loading leaves no key on disk. It changes a kubeconfig only to save a renewed OIDC login, as kubectl does.
"""

import os
import ssl
import tempfile
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from kubernetes.client import Configuration
from kubernetes.config import load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from berth.errors import UserError
from berth.kube import exec_plugin, oidc
from berth.kube.proxies import Route, route_from_environment, route_through

Headers = tuple[tuple[str, str], ...]

DEFAULT_KUBECONFIG = "~/.kube/config"
_REREAD_SECONDS = 60.0  # token and certificate files are rotated in place
_LOADING = threading.Lock()  # the library would hand one thread a file that another is about to delete


@dataclass(frozen=True)
class Credentials:
    host: str
    context: str | None
    authorization: str | None = field(repr=False)
    tls: ssl.SSLContext
    tls_material: tuple[object, ...] = field(repr=False)
    server_name: str | None
    route: Route = field(repr=False)
    good_for: float | None
    """Seconds until they are loaded again. None for until the server rejects them."""
    namespace: str = "default"
    """The context's."""
    impersonation: Headers = ()

    @property
    def headers(self) -> Headers:
        """Those that say who is calling."""
        login = (("Authorization", self.authorization),) if self.authorization else ()
        return *login, *self.impersonation


def load_credentials(kubeconfig: str | None, context: str | None = None) -> Credentials:
    """Use `kubeconfig`, else KUBECONFIG, else ~/.kube/config, else the pod's service account."""
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if not paths and not os.path.exists(os.path.expanduser(DEFAULT_KUBECONFIG)):
        return _from_service_account()
    paths = paths or DEFAULT_KUBECONFIG
    if not any(os.path.exists(os.path.expanduser(path)) for path in paths.split(os.pathsep)):
        raise UserError(f"kubeconfig {paths} does not exist: set KUBECONFIG or --kubeconfig to one that does")
    try:
        return _from_kubeconfig(paths, context)
    except UserError:
        raise
    except Exception as error:  # the loader lets through whatever a malformed file causes
        raise UserError(
            f"kubeconfig {paths} cannot be used: {_cause(error)}; correct it or name another"
        ) from None


def _from_service_account() -> Credentials:
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise UserError(
            f"no kubeconfig at {DEFAULT_KUBECONFIG}: set KUBECONFIG, or run `berth sandbox` to get one"
        )
    config = Configuration()
    try:
        load_incluster_config(config, try_refresh_token=False)
        return _credentials(config, None, _REREAD_SECONDS)
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"the pod's service account cannot be used: {_cause(error)}; mount its token or set KUBECONFIG"
        ) from None


def _from_kubeconfig(paths: str, context: str | None) -> Credentials:
    merged = KubeConfigMerger(paths)
    # kubectl takes the first file's current context; the library would take the last one's.
    context = context or next(
        filter(None, (f.get("current-context") for f in merged.config_files.values())), None
    )
    current = KubeConfigLoader(merged.config, context).current_context["context"]
    cluster = merged.config["clusters"].get_with_name(current["cluster"])
    if not cluster.value["cluster"].get("server"):
        raise ValueError("its cluster names no server")
    user = merged.config["users"].get_with_name(current.get("user"), safe=True)
    impersonation = _impersonation(user.value["user"]) if user else ()
    good_for = _log_in(user, cluster) if user else _REREAD_SECONDS
    config = Configuration()
    with _LOADING, tempfile.TemporaryDirectory(prefix="berth-") as scratch:
        loader = KubeConfigLoader(merged.config, context, config_base_path=None, temp_file_path=scratch)
        loader.load_and_set(config)
        credentials = _credentials(config, context, good_for, cluster.value["cluster"].get("proxy-url"))
    return replace(credentials, namespace=current.get("namespace") or "default", impersonation=impersonation)


def _impersonation(user: dict[str, Any]) -> Headers:
    asked = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups") or []}
    asked |= {f"Extra-{quote(key, safe='')}": each for key, each in (user.get("as-user-extra") or {}).items()}
    if not all(isinstance(values, list) for values in asked.values()):
        raise ValueError("its as-groups, and each value in as-user-extra, must be a list")
    headers = tuple(
        (f"Impersonate-{name}", str(value)) for name, values in asked.items() for value in values if value
    )
    if headers and not user.get("as"):
        raise ValueError("its as-uid, as-groups and as-user-extra need a user's name in `as`")
    if not all(value.isprintable() for _, value in headers):
        raise ValueError("whom it impersonates has a control character")
    return headers


def _log_in(user: Any, cluster: Any) -> float | None:
    """Replaces an OIDC provider or an exec plugin by what it gives, in memory. Returns `good_for`.

    The library would lose a rotated refresh token, and carry on as an anonymous user after a plugin fails.
    """
    fields, path = user.value["user"], Path(user.path)
    if (login := oidc.login_of(fields)) is not None:
        token, seconds = oidc.id_token(login, path, user["name"])
        user.value["user"] = fields | {"auth-provider": {}, "token": token}
        return min(seconds, _REREAD_SECONDS)
    user.value["user"] = {name: value for name, value in fields.items() if name != "exec"}
    if not (plugin := exec_plugin.plugin_of(fields)):
        return _REREAD_SECONDS
    info = exec_plugin.cluster_info(cluster.value["cluster"], Path(cluster.path))
    user.value["user"], valid_for = exec_plugin.run_plugin(plugin, path, info)
    return None if valid_for is None else valid_for / 2


def _credentials(
    config: Any, context: str | None, good_for: float | None, proxy: str | None = None
) -> Credentials:
    host = config.host if "://" in config.host else f"https://{config.host}"
    address = urlsplit(host)
    if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
        raise ValueError(f"its server {host} is not an http(s) address")
    tls = ssl.create_default_context(cafile=config.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many cluster CAs predate what Python 3.13 demands
    if not config.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if config.cert_file:
        tls.load_cert_chain(config.cert_file, config.key_file, password="")
    files = (config.ssl_ca_cert, config.cert_file)
    token = config.api_key.get("BearerToken")
    return Credentials(
        host=host,
        context=context,
        authorization=token.strip() if token else None,
        tls=tls,
        tls_material=(config.verify_ssl, *(Path(file).read_bytes() for file in files if file)),
        server_name=config.tls_server_name if address.scheme == "https" else None,
        route=_route(proxy, host),
        good_for=good_for,
    )


def _route(proxy: str | None, host: str) -> Route:
    if not proxy:
        return route_from_environment(host)
    try:
        return route_through(proxy)
    except ValueError as error:
        raise ValueError(f"its proxy-url {error}") from None


def _cause(error: Exception) -> str:
    if mark := getattr(error, "problem_mark", None):  # a YAML error would quote the line, which may be a key
        return f"line {mark.line + 1} is not valid YAML"
    if isinstance(error, AttributeError | TypeError | KeyError):
        return "it is not laid out as a kubeconfig"
    return " ".join(str(error).split()).rstrip(".")
