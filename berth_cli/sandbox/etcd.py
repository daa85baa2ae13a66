"""The sandbox's etcd. It listens only on sockets inside a private folder, and never waits for the disk."""

import http.client
import socket
from pathlib import Path
from typing import Any

import orjson

from berth_cli.sandbox.process import Server

# etcd wants "host:port" even for a unix socket, and makes that the file's name.
_CLIENT_SOCKET = "etcd:2379"
_PEER_URL = "unix://etcd:2380"


class Etcd(Server):
    def __init__(self, program: Path, directory: Path) -> None:
        self.data = directory / "etcd-data"
        self.socket = directory / _CLIENT_SOCKET
        command = [
            str(program),
            f"--data-dir={self.data}",
            f"--listen-client-urls=unix://{_CLIENT_SOCKET}",
            f"--advertise-client-urls=unix://{_CLIENT_SOCKET}",
            f"--listen-peer-urls={_PEER_URL}",
            f"--initial-advertise-peer-urls={_PEER_URL}",
            f"--initial-cluster=default={_PEER_URL}",
            "--heartbeat-interval=20",
            "--election-timeout=100",  # a lone member still waits this long to elect itself
            f"--quota-backend-bytes={8 << 30}",
            "--unsafe-no-fsync",
        ]
        super().__init__(command, directory, lambda: self.call("range", {"key": "AA=="}))

    def call(self, method: str, request: dict[str, Any]) -> dict[str, Any]:
        """Call etcd's key-value API through its JSON gateway."""
        connection = http.client.HTTPConnection("etcd")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(60)
            connection.sock.connect(str(self.socket))
            connection.request("POST", f"/v3/kv/{method}", orjson.dumps(request))
            with connection.getresponse() as response:
                body = response.read()
        if response.status != 200:
            raise ConnectionError(f"etcd answered {response.status}: {body.decode()}")
        reply: dict[str, Any] = orjson.loads(body)
        return reply
