"""The sandbox: etcd, kube-apiserver and Redis, running for the length of a `with` block.

The controller manager and the stand-in for kubelets are started apart, by those who need them. So the
admission plugins that wait for those two are off.
"""

import re
import secrets
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from berth.errors import UserError
from berth_cli.sandbox import DEFAULT_VERSION, credentials, programs
from berth_cli.sandbox.client import Client
from berth_cli.sandbox.definitions import OWN_CRDS, install_crds
from berth_cli.sandbox.etcd import Etcd
from berth_cli.sandbox.process import LOOPBACK, Server, free_port, private_directory, require_port
from berth_cli.sandbox.redis_server import RedisServer


def kubernetes_programs(version: str = DEFAULT_VERSION) -> Path:
    """The folder with the control plane's programs, kubectl, etcd and openssl."""
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
        raise UserError(f"{version!r} is no Kubernetes version; write it like {DEFAULT_VERSION}")
    return programs.install(f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd", "openssl")


class Sandbox:
    """`api_server`, `etcd` and `redis` can each be stopped and started again at the same address.

    `flags` are added to kube-apiserver's, and `feature_gates` go to the controller manager too.
    `crds` is a folder of CRD files, or None for none.
    `hosts` are further names for the certificate. `data` is etcd's data folder from an earlier sandbox, to
    start from a copy of.
    """

    def __init__(
        self,
        version: str = DEFAULT_VERSION,
        *,
        flags: Sequence[str] = (),
        feature_gates: Sequence[str] = (),
        crds: Path | None = OWN_CRDS,
        address: str = LOOPBACK,
        port: int | None = None,
        hosts: Sequence[str] = (),
        data: Path | None = None,
    ) -> None:
        self.version = version.removeprefix("v")
        self.crds = crds
        self.port = port or free_port()
        self.token = secrets.token_hex(16)
        self.gate_flags = [f"--feature-gates={each}" for each in feature_gates]
        self._flags = [*flags, *self.gate_flags]
        self._address = address
        self._hosts = hosts
        self._data = data
        self.host = LOOPBACK if address in ("0.0.0.0", "::") else address
        self.url = self.url_for(self.host)

    def __enter__(self) -> Self:
        require_port(self._address, self.port)
        self.bin = kubernetes_programs(self.version)
        with ExitStack() as stack:
            self.directory = stack.enter_context(private_directory())
            self._make_credentials()
            self.client = Client(self.url, self.certificate, self.token)
            stack.callback(self.client.close)
            self.redis = stack.enter_context(RedisServer())
            self.etcd = Etcd(self.bin / "etcd", self.directory)
            if self._data is not None:
                shutil.copytree(self._data, self.etcd.data)
            self.api_server = Server(self._api_server_command(), self.directory, self._serves)
            for server in (self.etcd, self.api_server):
                stack.callback(server.stop)
                server.start()
            if self.crds is not None:
                install_crds(self.client, self.crds)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def redis_url(self) -> str:
        return self.redis.url

    def url_for(self, host: str) -> str:
        return f"https://[{host}]:{self.port}" if ":" in host else f"https://{host}:{self.port}"

    def write_kubeconfig(self, path: Path, *, url: str | None = None, token: str | None = None) -> Path:
        """Write a kubeconfig for another address (a proxy's) or another user (a ServiceAccount)."""
        credentials.write_kubeconfig(path, url or self.url, self.certificate, token or self.token)
        return path

    def _make_credentials(self) -> None:
        self.certificate = self.directory / "server.crt"
        self.key = self.directory / "server.key"
        openssl = self.bin / "openssl"
        hosts = [LOOPBACK, "localhost", self.host, *self._hosts]
        credentials.make_certificate(openssl, self.key, self.certificate, hosts)
        credentials.make_key(openssl, self.directory / "accounts.key")
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig(self.directory / "kubeconfig")

    def _api_server_command(self) -> list[str]:
        return [
            str(self.bin / "kube-apiserver"),
            f"--etcd-servers=unix://{self.etcd.socket}",
            f"--bind-address={self._address}",
            f"--secure-port={self.port}",
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            "--anonymous-auth=false",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--allow-privileged",
            *self._flags,
        ]

    def _serves(self) -> bool:
        # The built-in namespaces are created a moment after the server calls itself ready.
        paths = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")
        return all(self.client.send("GET", path)[0] == 200 for path in paths)
