"""One `berth up` as a child process, on free ports and with no setting but those it is given."""

import contextlib
import http.client
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from berth_cli.environment import LIBRARY_VARIABLES
from berth_cli.sandbox.process import LOOPBACK, START_SECONDS, Process, free_port


def clean_environment() -> dict[str, str]:
    """This process's environment, less whatever could point Berth at someone's real cluster or Redis."""
    ambient = ("BERTH_", "KUBECONFIG", "KUBERNETES_", *LIBRARY_VARIABLES)
    return {name: value for name, value in os.environ.items() if not name.startswith(ambient)}


class Replica(Process):
    """Each further keyword argument becomes a variable: `workers=2` is `BERTH_WORKERS=2`. None sets none."""

    def __init__(
        self,
        kubeconfig: Path,
        log: Path,
        *,
        flower: bool = False,
        arguments: Sequence[str] = (),
        source: Path = Path(__file__).parents[2],
        **settings: object,
    ) -> None:
        settings = {"http_port": free_port(), "flower_port": free_port(), **settings}
        self._address = f"{LOOPBACK}:{settings['http_port']}"
        self.url = f"http://{self._address}"
        self.flower_url = f"http://{LOOPBACK}:{settings['flower_port']}"
        self.env = clean_environment() | {"KUBECONFIG": str(kubeconfig)}
        self.env |= {
            f"BERTH_{key.upper()}": str(value) for key, value in settings.items() if value is not None
        }
        command = [sys.executable, "-m", "berth_cli", "up", *([] if flower else ["--no-flower"]), *arguments]
        # Started beside the packages, it finds the Berth in `source`, whether one is installed or not.
        super().__init__(command, log, env=self.env, cwd=source)

    def get(self, path: str) -> tuple[int, str]:
        with contextlib.closing(http.client.HTTPConnection(self._address, timeout=30)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def wait_ready(self, timeout: float = START_SECONDS) -> Self:
        self.wait_until(lambda: self.get("/readyz")[0] == 200, timeout)
        return self
