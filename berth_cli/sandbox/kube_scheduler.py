"""The real kube-scheduler on a sandbox, to compare Berth with and to run beside it."""

import contextlib
import http.client
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from berth_cli.sandbox.client import Manifest
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.process import LOOPBACK, Process, free_port, private_directory

QPS = 5000  # the default of 50 would measure the limit and not the scheduler


@contextlib.contextmanager
def kube_scheduler(
    sandbox: Sandbox,
    name: str = "default-scheduler",
    *,
    kubeconfig: Path | None = None,
    flags: Sequence[str] = (),
    config: Path | None = None,
    profile: Manifest | None = None,
) -> Iterator[Process]:
    """Run it for the pods whose `schedulerName` is `name`. The block begins once its caches are full.

    `profile` adds fields to its one profile. With `config`, it runs on that file instead.
    """
    port = free_port()
    own: Manifest = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(kubeconfig or sandbox.kubeconfig), "qps": QPS, "burst": QPS},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": name, **(profile or {})}],
    }

    def ready() -> bool:
        connection = http.client.HTTPSConnection(LOOPBACK, port, context=sandbox.client.tls, timeout=30)
        with contextlib.closing(connection):
            connection.request("GET", "/readyz")
            return connection.getresponse().status in (200, 404)  # there is no /readyz before 1.31

    with private_directory() as directory:
        (directory / "config.yaml").write_text(yaml.safe_dump(own))
        command = [
            str(sandbox.bin / "kube-scheduler"),
            f"--config={config or directory / 'config.yaml'}",
            f"--bind-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--tls-cert-file={sandbox.certificate}",
            f"--tls-private-key-file={sandbox.key}",
            "--authorization-always-allow-paths=/readyz",
            *flags,
        ]
        process = Process(command, directory / "kube-scheduler.log")
        try:
            process.wait_until(ready)
            yield process
        finally:
            process.kill()
