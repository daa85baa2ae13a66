"""The real kube-controller-manager on a sandbox. It listens on no port."""

import contextlib
from collections.abc import Iterator, Sequence

from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.process import Process, private_directory

# Simulated volumes need no attaching, and nothing would answer a VolumeAttachment.
USUAL_CONTROLLERS = ("*", "-persistentvolume-attach-detach-controller")
_QPS = 500  # at the default of 20, a large Job would wait for its controller and not for its scheduler
_A_YEAR = "8760h"


@contextlib.contextmanager
def controller_manager(sandbox: Sandbox, controllers: Sequence[str] = USUAL_CONTROLLERS) -> Iterator[Process]:
    """`controllers` are names as `--controllers` takes them, such as "job-controller".

    The block begins at once: a controller acts on whatever was created while it started.
    """
    with private_directory() as directory:
        command = [
            str(sandbox.bin / "kube-controller-manager"),
            f"--kubeconfig={sandbox.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--kube-api-qps={_QPS}",
            f"--kube-api-burst={_QPS}",
            f"--root-ca-file={sandbox.certificate}",
            f"--flex-volume-plugin-dir={directory}",  # it would create one under /usr
            # Simulated nodes send no heartbeats. They keep the conditions that they are given.
            f"--node-monitor-grace-period={_A_YEAR}",
            f"--node-startup-grace-period={_A_YEAR}",
            *sandbox.gate_flags,
        ]
        process = Process(command, directory / "kube-controller-manager.log", cwd=directory)
        try:
            yield process
        finally:
            process.kill()
