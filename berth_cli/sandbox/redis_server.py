"""A private Redis on a loopback port, behind a password that appears on no command line."""

import re
import secrets
import shutil
import socket
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from berth_cli.sandbox import programs
from berth_cli.sandbox.process import LOOPBACK, Server, free_port, private_directory

OLDEST_VERSION = (6, 2)


def redis_program() -> Path:
    """The `redis-server` on PATH if it is recent enough, and conda-forge's otherwise."""
    if found := shutil.which("redis-server"):
        banner = subprocess.run([found, "--version"], capture_output=True, text=True).stdout
        version = re.search(r"v=(\d+)\.(\d+)", banner)
        if version and (int(version[1]), int(version[2])) >= OLDEST_VERSION:
            return Path(found).absolute()
    return programs.install("redis-server") / "redis-server"


class RedisServer(Server):
    """Runs inside a `with` block. It saves nothing unless `config` (lines of redis.conf) says so."""

    def __init__(self, config: Sequence[str] = ()) -> None:
        self.port = free_port()
        self.password = secrets.token_hex(16)
        self.url = f"redis://:{self.password}@{LOOPBACK}:{self.port}/0"
        self._config = [
            f"bind {LOOPBACK}",
            f"port {self.port}",
            f"requirepass {self.password}",
            "maxmemory-policy noeviction",
            'save ""',
            *config,
        ]

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            directory = stack.enter_context(private_directory())
            config = directory / "redis.conf"
            config.write_text("\n".join(self._config) + "\n")
            super().__init__([redis_program(), config], directory, self._answers)
            stack.callback(self.stop)
            self.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _answers(self) -> bool:
        with socket.create_connection((LOOPBACK, self.port), timeout=5) as connection:
            connection.sendall(f"AUTH {self.password}\r\nPING\r\n".encode())
            with connection.makefile("rb") as replies:
                return [replies.readline(), replies.readline()] == [b"+OK\r\n", b"+PONG\r\n"]
