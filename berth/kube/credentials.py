"""Where the API server is and how to prove who we are, found as kubectl finds it.

Loading leaves no key on disk and never changes a kubeconfig.
"""

import logging
import os
import ssl
import tempfile
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kubernetes.client import Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from berth.errors import UserError

DEFAULT_KUBECONFIG = "~/.kube/config"
_REREAD_SECONDS = 60.0  # token and certificate files are rotated in place
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LOADING = threading.Lock()  # the library would hand one thread a file that another is about to delete


@dataclass(frozen=True)
class Credentials:
    host: str
    context: str | None
    authorization: str | None = field(repr=False)
    tls: ssl.SSLContext
    tls_material: tuple[object, ...] = field(repr=False)
    server_name: str | None
    proxy: str | None = field(repr=False)
    good_for: float
    namespace: str = "default"
    """The context's."""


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
    config = Configuration()
    with _LOADING, tempfile.TemporaryDirectory(prefix="berth-") as scratch:
        loader = KubeConfigLoader(merged.config, context, config_base_path=None, temp_file_path=scratch)
        _load(loader, config)
        if not hasattr(loader, "host"):
            raise ValueError("its cluster names no server")
        expiry = getattr(loader, "expiry", None)
        good_for = (expiry.timestamp() - time.time()) / 2 if expiry else _REREAD_SECONDS
        namespace = loader.current_context["context"].get("namespace") or "default"
        return replace(_credentials(config, context, good_for), namespace=namespace)


def _load(loader: Any, config: Any) -> None:
    """The library would only log that an exec plugin failed, and carry on as an anonymous user."""
    complaints: list[str] = []
    thread = threading.get_ident()

    def intercept(record: logging.LogRecord) -> bool:
        if ours := record.module == "kube_config" and record.thread == thread:
            complaints.append(record.getMessage())
        return not ours

    logging.root.addFilter(intercept)
    try:
        loader.load_and_set(config)
    finally:
        logging.root.removeFilter(intercept)
    if complaints:
        raise ValueError(f"its exec plugin failed ({complaints[0]})")


def _credentials(config: Any, context: str | None, good_for: float) -> Credentials:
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
        proxy=_proxy(config, host),
        good_for=good_for,
    )


def _proxy(config: Any, host: str) -> str | None:
    if not config.proxy:
        return None
    from_environment = config._proxy_from_env
    if from_environment and (
        urlsplit(host).hostname in _LOOPBACK or should_bypass_proxies(host, config.no_proxy or "")
    ):
        return None
    scheme = urlsplit(config.proxy).scheme
    if scheme not in ("http", "https"):
        raise ValueError(f"its proxy is {scheme}://, and only http:// and https:// proxies work")
    return str(config.proxy)


def _cause(error: Exception) -> str:
    if mark := getattr(error, "problem_mark", None):  # a YAML error would quote the line, which may be a key
        return f"line {mark.line + 1} is not valid YAML"
    if isinstance(error, AttributeError | TypeError | KeyError):
        return "it is not laid out as a kubeconfig"
    return " ".join(str(error).split()).rstrip(".")
