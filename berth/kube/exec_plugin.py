"""Runs a kubeconfig's exec plugin as kubectl does."""

import base64
import os
import subprocess
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson

from berth.kube.kubeconfig_file import one_login_at_a_time

_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)
_OWN_CREDENTIALS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")


def plugin_of(user: dict[str, Any]) -> dict[str, Any] | None:
    """kubectl runs none for a user that has credentials of its own."""
    return None if any(map(user.get, _OWN_CREDENTIALS)) else user.get("exec")


def cluster_info(cluster: dict[str, Any], path: Path) -> dict[str, Any]:
    """What `provideClusterInfo` tells the plugin. `path` is the kubeconfig that has the cluster."""
    info = {name: cluster[name] for name in _CLUSTER_FIELDS if cluster.get(name)}
    if file := cluster.get("certificate-authority"):
        info.setdefault("certificate-authority-data", _encoded((path.parent / file).read_text()))
    for each in cluster.get("extensions") or ():
        if each["name"] == _EXTENSION:
            info["config"] = each["extension"]
    return info


def run_plugin(
    plugin: dict[str, Any], path: Path, cluster: dict[str, Any]
) -> tuple[dict[str, str], float | None]:
    """Its credentials as a kubeconfig's user would have them, and for how many seconds they are valid."""
    output = _output(plugin, path, cluster)
    try:
        answer = orjson.loads(output)
        version, status = answer["apiVersion"], dict(answer["status"])
    except (LookupError, TypeError, ValueError):
        raise ValueError("its exec plugin printed no ExecCredential with a status") from None
    if version != plugin["apiVersion"]:
        raise ValueError(f"its exec plugin answered in {version}, not {plugin['apiVersion']}")
    user = {"token": status["token"]} if status.get("token") else {}
    if (certificate := status.get("clientCertificateData")) and (key := status.get("clientKeyData")):
        user |= {"client-certificate-data": _encoded(certificate), "client-key-data": _encoded(key)}
    if not user:
        raise ValueError("its exec plugin gave neither a token nor a certificate with its key")
    expiry = status.get("expirationTimestamp")
    return user, datetime.fromisoformat(expiry).timestamp() - time.time() if expiry else None


def _output(plugin: dict[str, Any], path: Path, cluster: dict[str, Any]) -> bytes:
    command, mode = plugin["command"], plugin.get("interactiveMode")
    is_interactive = mode != "Never" and os.isatty(0)
    if mode == "Always" and not is_interactive:
        raise ValueError("its exec plugin needs a terminal, and standard input is not one")
    spec = {
        "interactive": is_interactive,
        **({"cluster": cluster} if plugin.get("provideClusterInfo") else {}),
    }
    asked = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    own = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    with one_login_at_a_time(path):  # a plugin may keep a refresh token of its own
        try:
            done = subprocess.run(
                [
                    path.absolute().parent / command if os.sep in command else command,
                    *(plugin.get("args") or ()),
                ],
                env=os.environ | own | {"KUBERNETES_EXEC_INFO": orjson.dumps(asked).decode()},
                stdin=None if is_interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if os.isatty(2) else subprocess.PIPE,  # it may show where to log in
            )
        except OSError as error:
            hint = f" ({plugin['installHint']})" if plugin.get("installHint") else ""
            raise ValueError(f"its exec plugin {command} cannot be run: {error.strerror}{hint}") from None
    if done.returncode:
        said = (done.stderr or b"").decode(errors="replace").strip() or f"exit status {done.returncode}"
        raise ValueError(f"its exec plugin failed ({said})")
    return done.stdout


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
