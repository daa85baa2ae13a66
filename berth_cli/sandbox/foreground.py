"""A sandbox that a user works with from other terminals. It replaces no file but a sandbox's."""

import contextlib
import os
import shlex
import signal
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from berth.errors import UserError
from berth_cli.sandbox.client import Manifest
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.controller_manager import controller_manager
from berth_cli.sandbox.credentials import is_sandbox_kubeconfig, write_privately
from berth_cli.sandbox.kubelet import JOB_SECONDS, Kubelet
from berth_cli.sandbox.nodes import create_nodes
from berth_cli.sandbox.process import Process
from berth_cli.sandbox.provisioner import provisioner
from berth_cli.sandbox.replica import Replica

_ENV_HEADER = "# Written by berth sandbox, which removes it when it ends.\n"


def run_until_stopped(
    sandbox: Sandbox,
    nodes: Sequence[Manifest],
    *,
    up: bool,
    host: str | None,
    kubeconfig: Path | None,
    env: Path | None,
) -> None:
    _require_writable(kubeconfig, "--write-kubeconfig", is_sandbox_kubeconfig)
    _require_writable(env, "--write-env", lambda path: _text_of(path).startswith(_ENV_HEADER))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), sandbox, contextlib.ExitStack() as running:
        create_nodes(sandbox.client, nodes)
        processes = [sandbox.etcd.process, sandbox.api_server.process, sandbox.redis.process]
        processes.append(_start_controllers(sandbox, running))
        if up:
            processes.append(_start_berth(sandbox, running))
        kubeconfig = (kubeconfig or sandbox.kubeconfig).absolute()
        running.callback(_remove_own, kubeconfig, sandbox.token)
        sandbox.write_kubeconfig(kubeconfig, url=sandbox.url_for(host or sandbox.host))
        commands = _shell_commands(sandbox, kubeconfig)
        if env:
            running.callback(_remove_own, env, sandbox.redis_url)
            write_privately(env, _ENV_HEADER + commands)
            commands = f". {shlex.quote(str(env.absolute()))}\n"
        ready = f"Kubernetes {sandbox.version} {'and Berth are' if up else 'is'} ready"
        print(f"{ready}. Ctrl-C ends it. In another terminal:", file=sys.stderr)
        print(commands, end="", flush=True)
        while not (ended := [each for each in processes if each.exit_code is not None]):
            time.sleep(0.5)
        raise ended[0].failure("ended")


def _start_controllers(sandbox: Sandbox, running: contextlib.ExitStack) -> Process:
    manager = running.enter_context(controller_manager(sandbox))
    running.enter_context(Kubelet(sandbox.client, JOB_SECONDS))
    running.enter_context(provisioner(sandbox.client))
    manager.wait_until(lambda: sandbox.client.find("ServiceAccount", "default"))
    return manager


def _start_berth(sandbox: Sandbox, running: contextlib.ExitStack) -> Process:
    """There is no kube-scheduler, so Berth also places the pods that name no scheduler."""
    log, names = sandbox.directory / "berth.log", "berth,default-scheduler"
    berth = Replica(sandbox.kubeconfig, log, redis_url=sandbox.redis_url, scheduler_names=names)
    running.callback(berth.kill)
    print(f"Berth's log is {log}", file=sys.stderr)
    return berth.wait_ready()


def _shell_commands(sandbox: Sandbox, kubeconfig: Path) -> str:
    # Only these two go on the PATH: the folders that hold them have an openssl and a python too.
    tools = sandbox.directory / "bin"
    tools.mkdir()
    for program in (sandbox.bin / "kubectl", Path(sysconfig.get_path("scripts"), "berth")):
        (tools / program.name).symlink_to(program)
    return (
        f"export KUBECONFIG={shlex.quote(str(kubeconfig))}\n"
        f"export BERTH_REDIS_URL={sandbox.redis_url}\n"
        f'export PATH={shlex.quote(str(tools))}:"$PATH"\n'
        # It replaces any alias of the user's, which may name a real cluster.
        f"alias kubectl={shlex.quote(str(sandbox.bin / 'kubectl'))}\n"
    )


def _require_writable(path: Path | None, option: str, is_a_sandboxes: Callable[[Path], bool]) -> None:
    if path is None:
        return
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"cannot write {path}; give {option} a path in a writable folder")
    if os.path.lexists(path) and not is_a_sandboxes(path):
        raise UserError(f"{path} exists and is no sandbox's; give {option} another path")


def _remove_own(path: Path, secret: str) -> None:
    if secret in _text_of(path):  # a later sandbox may have taken the file over
        path.unlink(missing_ok=True)


def _text_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace") if path.is_file() else ""
    return ""
