"""The sandbox's certificate, keys and kubeconfig files. Each is made afresh and readable only by its user."""

import base64
import ipaddress
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from berth.errors import UserError

_NAME = "berth-sandbox"


def make_key(openssl: Path, key: Path) -> None:
    _run(openssl, "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)


def make_certificate(openssl: Path, key: Path, certificate: Path, hosts: Sequence[str]) -> None:
    """Write a self-signed server certificate that is valid for `hosts` (names or addresses)."""
    names = ",".join(_alternative_name(host) for host in hosts)
    make_key(openssl, key)
    _run(
        *(openssl, "req", "-x509", "-config", os.devnull, "-key", key, "-out", certificate),
        *("-days", "3650", "-subj", "/CN=berth-sandbox"),
        *("-addext", f"subjectAltName={names}"),
        *("-addext", "basicConstraints=critical,CA:TRUE"),
        *("-addext", "keyUsage=critical,digitalSignature,keyCertSign"),
    )


def _alternative_name(host: str) -> str:
    try:
        return f"IP:{ipaddress.ip_address(host)}"
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,253}", host):
            raise UserError(f"{host!r} is no host name; use letters, digits, dots and dashes") from None
        return f"DNS:{host}"


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, capture_output=True)


def write_kubeconfig(path: Path, url: str, certificate: Path, token: str) -> None:
    authority = base64.b64encode(certificate.read_bytes()).decode()
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": _NAME,
        "clusters": [{"name": _NAME, "cluster": {"server": url, "certificate-authority-data": authority}}],
        "users": [{"name": _NAME, "user": {"token": token}}],
        "contexts": [{"name": _NAME, "context": {"cluster": _NAME, "user": _NAME}}],
    }
    write_privately(path, yaml.safe_dump(config))


def write_privately(path: Path, text: str) -> None:
    """In one step, so that no reader sees half of it."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(text)
    os.replace(draft.name, path)


def is_sandbox_kubeconfig(path: Path) -> bool:
    """Whether the file names a sandbox and no other cluster."""
    try:
        return path.is_file() and [
            each["name"] for each in yaml.safe_load(path.read_bytes())["clusters"]
        ] == [_NAME]
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return False
