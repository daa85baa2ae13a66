"""Child processes and folders that do not outlive this process, even if it is killed.

Each has a guard: a shell that waits on a pipe whose other end only we hold. However we end, the
kernel closes the pipe and the guard cleans up.
"""

import contextlib
import ipaddress
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from berth.errors import UserError

LOOPBACK = "127.0.0.1"
START_SECONDS = 180

# Below the range that outgoing connections draw from, so a stopped server finds its port still free.
_PORTS = range(15000, 32000)
_ports_given: set[int] = set()


def free_port() -> int:
    while True:
        port = secrets.choice(_PORTS)
        if port not in _ports_given and _listen_error(LOOPBACK, port) is None:
            _ports_given.add(port)
            return port


def require_port(address: str, port: int) -> None:
    try:
        ipaddress.ip_address(address)
    except ValueError:
        raise UserError(f"{address!r} is no IP address; write it like {LOOPBACK}") from None
    if error := _listen_error(address, port):
        raise UserError(f"cannot listen on {address} port {port} ({error.strerror}); choose another")


def _listen_error(address: str, port: int) -> OSError | None:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((address, port))
        except OSError as error:
            return error
    return None


def _guard(cleanup: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Start a shell, leading a new process group, that runs `cleanup` once its input is closed."""
    return subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT TERM; read _; {cleanup}", "berth-guard", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


@contextlib.contextmanager
def private_directory() -> Iterator[Path]:
    """A temporary folder that only this user can enter."""
    path = tempfile.mkdtemp(prefix="berth-")
    # The pause lets the other guards end the processes that still write there.
    with _guard('sleep 1; rm -rf -- "$1"', path) as guard:
        try:
            yield Path(path)
        finally:
            shutil.rmtree(path, ignore_errors=True)
            guard.kill()


class Process:
    """A running program with its output in a log file. Ending it ends its whole process group."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.log = log
        self._guard = _guard("kill -KILL 0")
        try:
            with log.open("ab") as output:
                self._child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env=env,
                    cwd=cwd,
                    process_group=self._guard.pid,
                )
        except BaseException:
            self._guard.communicate()
            raise
        self.pid = self._child.pid

    @property
    def exit_code(self) -> int | None:
        """None while the program runs."""
        return self._child.poll()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], object], timeout: float = START_SECONDS) -> None:
        """Wait for `ready()`, where a failed connection counts as "not yet"."""
        deadline = time.monotonic() + timeout
        while self.exit_code is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if ready():
                    return
            time.sleep(0.05)
        raise self.failure(f"was not ready in {timeout:g} s" if self.exit_code is None else "ended")

    def failure(self, outcome: str) -> UserError:
        last_line = self.output().strip().rpartition("\n")[2]
        return UserError(f"{self.log.stem} {outcome}; its last line was: {last_line}")

    def signal_group(self, number: signal.Signals) -> None:
        os.killpg(self._guard.pid, number)

    def stop(self, grace: float = 30) -> int:
        """Ask the program to end, and kill whatever is left after `grace` seconds."""
        self._child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(grace)
        return self.kill()

    def kill(self) -> int:
        if self._guard.returncode is None:
            self.signal_group(signal.SIGKILL)
            self._guard.communicate()
        self._child.kill()  # in case it left the group
        return self._child.wait()


class Server:
    """A program that can be stopped, as by a crash, and started again with the same arguments."""

    def __init__(self, command: Sequence[str | Path], directory: Path, ready: Callable[[], object]) -> None:
        self._command = command
        self._directory = directory
        self._ready = ready
        self._process: Process | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.exit_code is None

    @property
    def process(self) -> Process:
        assert self._process is not None, "the server was never started"
        return self._process

    def start(self) -> None:
        """Start the server unless it runs, and wait until it answers."""
        if not self.running:
            self.stop()
            log = self._directory / f"{Path(self._command[0]).name}.log"
            self._process = Process(self._command, log, cwd=self._directory)
        self.process.wait_until(self._ready)

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()

    def restart(self) -> None:
        self.stop()
        self.start()
