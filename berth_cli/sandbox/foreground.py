"""A sandbox that a user works with from other terminals. It replaces no kubeconfig but a sandbox's."""

import contextlib
import os
import shlex
import signal
import sys
import time
from pathlib import Path

from berth.errors import UserError
from berth_cli.sandbox import objects
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.credentials import is_sandbox_kubeconfig
from berth_cli.sandbox.kubelet import Kubelet

_ZONES = "abc"


def run_until_stopped(sandbox: Sandbox, nodes: int, host: str | None, kubeconfig: Path | None) -> None:
    if kubeconfig is not None:
        _require_writable(kubeconfig)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), sandbox, Kubelet(sandbox.client):
        sandbox.client.create_all(
            objects.node(f"node-{n}", 8, "32Gi", zone=f"zone-{_ZONES[n % len(_ZONES)]}") for n in range(nodes)
        )
        path = (kubeconfig or sandbox.kubeconfig).absolute()
        sandbox.write_kubeconfig(path, url=sandbox.url_for(host or sandbox.host))
        try:
            _announce(sandbox, path)
            _wait_for_failure(sandbox)
        finally:
            with contextlib.suppress(OSError):
                if sandbox.token in path.read_text(
                    errors="replace"
                ):  # a later sandbox may have taken it over
                    path.unlink()


def _require_writable(kubeconfig: Path) -> None:
    if not kubeconfig.parent.is_dir() or not os.access(kubeconfig.parent, os.W_OK):
        raise UserError(f"cannot write {kubeconfig}; give --write-kubeconfig a path in a writable folder")
    if os.path.lexists(kubeconfig) and not is_sandbox_kubeconfig(kubeconfig):
        raise UserError(f"{kubeconfig} exists and is no sandbox's; give --write-kubeconfig another path")


def _announce(sandbox: Sandbox, kubeconfig: Path) -> None:
    print(f"Kubernetes {sandbox.version} is ready. Ctrl-C ends it. In another terminal:", file=sys.stderr)
    print(f"export KUBECONFIG={shlex.quote(str(kubeconfig))}")
    print(f"export BERTH_REDIS_URL={sandbox.redis_url}")
    print(f"alias kubectl={shlex.quote(str(sandbox.bin / 'kubectl'))}", flush=True)


def _wait_for_failure(sandbox: Sandbox) -> None:
    while True:
        for server in (sandbox.etcd, sandbox.api_server, sandbox.redis):
            if not server.running:
                raise server.process.failure("ended")
        time.sleep(0.5)
